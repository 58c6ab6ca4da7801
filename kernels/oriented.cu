// Suppression of oriented boxes. The twin of src/detector/reference/oriented.rs.
//
// A box goes if any better one overlaps it, kept or not. So each is judged on its own, and `nms` then only has to
// sort those that are left.

// The rivals that a block looks at in one step, one for each thread.
constexpr u32 RIVALS = 1024;

struct Rivalry {
    View angles;
    u32 max_candidates, needs_nms;
};

// A box as a normal distribution with the same mean and covariance.
struct Gaussian {
    float xx, yy, xy, determinant;

    __device__ Gaussian(const float corners[4], float angle) {
        const float width = corners[2] - corners[0], height = corners[3] - corners[1];
        const float along = width * width / 12.0f, across = height * height / 12.0f, cos = cosf(angle), sin = sinf(angle);
        xx = along * cos * cos + across * sin * sin;
        yy = along * sin * sin + across * cos * cos;
        xy = (along - across) * cos * sin;
        determinant = along * across;
    }
};

__device__ float probiou(const Gaussian& a, const Gaussian& b, float x, float y) {
    const float xx = (a.xx + b.xx) / 2.0f, yy = (a.yy + b.yy) / 2.0f, xy = (a.xy + b.xy) / 2.0f;
    const float determinant = xx * yy - xy * xy;
    const float distance = (yy * x * x - 2.0f * xy * x * y + xx * y * y) / (8.0f * determinant) +
                           logf(determinant / (sqrtf(a.determinant) * sqrtf(b.determinant))) / 2.0f;
    return 1.0f - sqrtf(1.0f - expf(distance < 0.0f ? 0.0f : -distance));
}

// What shows, without the angle, that most boxes cannot suppress a given one.
struct Rival {
    u64 key;
    float x, y, squared_sides;
};

__device__ Rival rival_of(u64 key, const float corners[4]) {
    const float width = corners[2] - corners[0], height = corners[3] - corners[1];
    return {key, (corners[0] + corners[2]) / 2.0f, (corners[1] + corners[3]) / 2.0f, width * width + height * height};
}

// Copies the keys of the candidates that stay from `in` to `out`. A block judges a warp's worth of candidates at a
// time, and each of its warps holds them against a share of the rivals. The grid's z is the frame.
extern "C" __global__ void __launch_bounds__(RIVALS)
    suppress_oriented(const Job* __restrict__ job, const Candidates in, const Candidates out, const Rivalry rivalry) {
    __shared__ Rival rivals[RIVALS];
    // How many are better than each candidate. One that is suppressed is put beyond `max_candidates`.
    __shared__ u32 ranks[WARP];
    const u32 frame = blockIdx.z, thread = threadIdx.x, lane = thread % WARP;
    if (frame >= job->frames) return;
    const u64 share = (u64)frame * in.box_count * in.fan;
    const u64* const keys = in.keys + share;
    const u32 count = in.counts[frame];
    // As `reach` of the twin.
    const float slack = 1.0f - fminf(job->iou_threshold, 1.0f), reach = fminf(-logf(1.0f - slack * slack), 20.0f) / 2.9f;
    const auto shape_of = [&](const Candidate& box) {
        return Gaussian(box.corners, rivalry.angles.field(rivalry.angles.start(box.row), 0));
    };

    for (u32 first = blockIdx.x * WARP; first < count; first += gridDim.x * WARP) {
        const u64 key = keys[min(first + lane, count - 1)];
        const Candidate own = in.candidate(frame, key);
        const Rival place = rival_of(key, own.corners);
        const Gaussian shape = shape_of(own);
        const auto loses_to = [&](const Rival& rival) {
            const float x = rival.x - place.x, y = rival.y - place.y;
            if (x * x + y * y > reach * (place.squared_sides + rival.squared_sides)) return false;
            const Candidate better = in.candidate(frame, rival.key);
            return (job->class_agnostic || rule_of(job, frame, better.label).merged == rule_of(job, frame, own.label).merged) &&
                   (rivalry.needs_nms || better.label != own.label) && probiou(shape, shape_of(better), x, y) > job->iou_threshold;
        };
        if (thread < WARP) ranks[lane] = 0;
        bool stays = first + lane < count;
        for (u32 seen = 0; __syncthreads_or(stays) && seen < count; seen += RIVALS) {
            if (seen + thread < count) rivals[thread] = rival_of(keys[seen + thread], in.candidate(frame, keys[seen + thread]).corners);
            __syncthreads();
            u32 rank = 0;
            for (u32 at = thread / WARP; at < min(RIVALS, count - seen) && stays && rank < rivalry.max_candidates; at += RIVALS / WARP) {
                if (rivals[at].key > key) rank += loses_to(rivals[at]) ? rivalry.max_candidates : 1;
            }
            atomicAdd(&ranks[lane], rank);
            __syncthreads();
            stays = stays && ranks[lane] < rivalry.max_candidates;
        }
        if (stays && thread < WARP) out.keys[share + atomicAdd(out.counts + frame, 1)] = key;
    }
}
