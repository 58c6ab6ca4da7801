// Reads candidates out of a network's outputs. The twin of src/detector/reference/decode.rs.
// src/model/head.rs explains views, codings and priors.

enum Activation { IDENTITY, SIGMOID, TANH };

struct View {
    const void* values;  // null for a view that the head does not have
    u32 type, frame_stride, offset, group_size, group_stride, box_stride, field_stride, activation;

    __device__ u64 start(u32 item) const {
        return (u64)blockIdx.z * frame_stride + offset + item / group_size * group_stride + item % group_size * box_stride;
    }

    __device__ float field(u64 start, u32 index) const { return load(values, type, start + index * field_stride); }

    __device__ float activated(float value) const {
        return activation == IDENTITY ? value : activation == SIGMOID ? sigmoid(value) : tanhf(value);
    }
};

struct Prior {
    float origin[2], gain[2], size[2];
};

enum Coding { CORNERS, CENTRE, TOP_LEFT, PRIOR_LINEAR, PRIOR_EXP, PRIOR_SQUARE, PRIOR_SIGMOID, BINS };

struct Part {
    // `labels` is for heads with one class for each box. `boxes.activation` is for the centres of priors.
    View boxes, objectness, scores, labels, valid;
    const Prior* priors;
    u32 first_box, count, coding, y_first;
    float scale[2];  // for PRIOR_EXP, the factors
    u32 softmax_fields;  // 0 for no softmax
    int label_shift;     // for a softmax, the field of the first class
    u32 bins;
    float objectness_power;  // 0 where the objectness is a plain factor
};

// The mean of 0, 1, 2 and so on, weighted by the softmax of one side's bins.
__device__ float mean_bin(const Part& part, u64 start, u32 side) {
    const u32 first = side * part.bins;
    float peak = part.boxes.field(start, first), weighted = 0.0f, sum = 0.0f;
    for (u32 bin = 1; bin < part.bins; ++bin) peak = fmaxf(peak, part.boxes.field(start, first + bin));
    for (u32 bin = 0; bin < part.bins; ++bin) {
        const float weight = expf(part.boxes.field(start, first + bin) - peak);
        weighted += bin * weight, sum += weight;
    }
    return weighted / sum;
}

__device__ bool decode_box(const Part& part, u32 item, float corners[4]) {
    const u64 start = part.boxes.start(item);
#pragma unroll
    for (u32 axis = 0; axis < 2; ++axis) {
        if (part.coding == BINS) {
            const Prior& prior = part.priors[item];
            corners[axis] = prior.origin[axis] - prior.gain[axis] * mean_bin(part, start, axis);
            corners[axis + 2] = prior.origin[axis] + prior.gain[axis] * mean_bin(part, start, axis + 2);
            continue;
        }
        float first = part.boxes.field(start, axis ^ part.y_first), second = part.boxes.field(start, 2 + (axis ^ part.y_first));
        const float scale = part.scale[axis];
        if (part.coding == CORNERS || part.coding == TOP_LEFT) {
            corners[axis] = first * scale;
            corners[axis + 2] = (part.coding == CORNERS ? second : first + second) * scale;
            continue;
        }
        if (part.coding == CENTRE) {
            first *= scale, second *= scale;
        } else {
            const Prior& prior = part.priors[item];
            if (part.coding == PRIOR_EXP) second = expf(second * scale);
            if (part.coding == PRIOR_SIGMOID) second = sigmoid(second);
            if (part.coding == PRIOR_SQUARE) {
                second = 2.0f * part.boxes.activated(second);
                second *= second;
            }
            first = prior.origin[axis] + prior.gain[axis] * part.boxes.activated(first);
            second *= prior.size[axis];
        }
        corners[axis] = first - second / 2.0f;
        corners[axis + 2] = first + second / 2.0f;
    }
    return isfinite(corners[0]) && isfinite(corners[1]) && isfinite(corners[2]) && isfinite(corners[3]);
}

// One thread for each box. The grid's y is the part of the head, and its z the frame.
extern "C" __global__ void decode(const Job* __restrict__ job, const Part* __restrict__ parts, const Candidates out) {
    const Part& part = parts[blockIdx.y];
    const u32 item = blockIdx.x * blockDim.x + threadIdx.x, classes = job->classes;
    if (item >= part.count || blockIdx.z >= job->frames) return;
    if (part.valid.values && !(item + 1 <= part.valid.field(part.valid.start(0), 0))) return;

    const float lowest = job->lowest_threshold;
    float weight = 1.0f;
    if (part.objectness.values) {
        weight = part.objectness.activated(part.objectness.field(part.objectness.start(item), 0));
        if (part.objectness_power) weight = powf(weight, part.objectness_power);
        if (weight <= lowest) return;
    }

    const u32 box = part.first_box + item;
    enum { UNREAD, FINITE, NOT_FINITE } corners = UNREAD;
    const auto offer = [&](u32 label, float probability) {
        const float score = weight * probability;
        if (!(score > lowest && score > rule_of(job, blockIdx.z, label).threshold && isfinite(score))) return;
        if (corners == UNREAD) {
            Candidate candidate = {{}, score, label, box};
            corners = decode_box(part, item, candidate.corners) ? FINITE : NOT_FINITE;
            out.boxes[(u64)blockIdx.z * out.box_count + box] = candidate;
        }
        if (corners == NOT_FINITE) return;
        const u32 order = out.fan == 1 ? box : box * out.fan + label;
        const u32 slot = atomicAdd(out.counts + blockIdx.z, 1);
        out.keys[(u64)blockIdx.z * out.box_count * out.fan + slot] = (u64)__float_as_uint(score) << 32 | ~order;
    };

    const View scores = part.scores;
    u64 start = scores.start(item);
    if (part.labels.values) {
        const float label = rintf(part.labels.field(part.labels.start(item), 0)) + part.label_shift;
        if (label >= 0.0f && label <= 65535.0f) offer(label, scores.field(start, 0));
        return;
    }

    float peak = 0.0f, sum = 0.0f;
    if (part.softmax_fields) {
        peak = best_of(scores.values, scores.type, start, scores.field_stride, part.softmax_fields).value;
        for (u32 index = 0; index < part.softmax_fields; ++index) sum += expf(scores.field(start, index) - peak);
        start += part.label_shift * scores.field_stride;
    }
    const auto probability = [&](float raw) {
        if (part.softmax_fields) return expf(raw - peak) / sum;
        return part.objectness_power ? powf(raw, 1.0f - part.objectness_power) : scores.activated(raw);
    };
    const Best best = best_of(scores.values, scores.type, start, scores.field_stride, classes);
    if (out.fan == 1) {
        offer(best.index, probability(best.value));
    } else if (weight * probability(best.value) > lowest) {
        for (u32 label = 0; label < classes; ++label) offer(label, probability(scores.field(start, label)));
    }
}

__device__ float iou(const float a[4], const float b[4]) {
    const float width = fminf(a[2], b[2]) - fmaxf(a[0], b[0]), height = fminf(a[3], b[3]) - fmaxf(a[1], b[1]);
    if (width <= 0.0f || height <= 0.0f) return 0.0f;
    const float both = width * height;
    return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both);
}

__device__ bool is_too_close(const float a[4], const float b[4], float threshold) { return iou(a, b) > threshold; }
