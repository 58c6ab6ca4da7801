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
    float x, y, xx, yy, xy, determinant;
};

__device__ Gaussian gaussian_of(const float corners[4], float angle) {
    const float width = corners[2] - corners[0], height = corners[3] - corners[1];
    const float along = width * width / 12.0f, across = height * height / 12.0f, cos = cosf(angle), sin = sinf(angle);
    return {(corners[0] + corners[2]) / 2.0f,
            (corners[1] + corners[3]) / 2.0f,
            along * cos * cos + across * sin * sin,
            along * sin * sin + across * cos * cos,
            (along - across) * cos * sin,
            along * across};
}

__device__ float probiou(const Gaussian& a, const Gaussian& b, float reach) {
    const float x = b.x - a.x, y = b.y - a.y, xx = (a.xx + b.xx) / 2.0f, yy = (a.yy + b.yy) / 2.0f;
    if (x * x + y * y > reach * 24.0f * (xx + yy)) return 0.0f;
    const float xy = (a.xy + b.xy) / 2.0f, determinant = xx * yy - xy * xy;
    const float distance = (yy * x * x - 2.0f * xy * x * y + xx * y * y) / (8.0f * determinant) +
                           logf(determinant / (sqrtf(a.determinant) * sqrtf(b.determinant))) / 2.0f;
    return 1.0f - sqrtf(1.0f - expf(distance < 0.0f ? 0.0f : -distance));
}

// All that is needed to compare two candidates, so that a comparison reads only shared memory.
struct Rival {
    u64 key;
    Gaussian shape;
    u32 label, group;
};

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
    const u32 count = in.counts[frame];
    const bool agnostic = job->class_agnostic;
    // As `reach` of the twin.
    const float threshold = job->iou_threshold, slack = 1.0f - fminf(threshold, 1.0f);
    const float reach = fminf(-logf(1.0f - slack * slack), 20.0f) / 2.9f;
    const auto rival_at = [&](u32 at) -> Rival {
        const u64 key = in.keys[share + at];
        const Candidate box = in.candidate(frame, key);
        const float angle = rivalry.angles.field(rivalry.angles.start(box.row), 0);
        return {key, gaussian_of(box.corners, angle), box.label, rule_of(job, frame, box.label).merged};
    };

    for (u32 first = blockIdx.x * WARP; first < count; first += gridDim.x * WARP) {
        const Rival own = rival_at(min(first + lane, count - 1));
        const auto loses_to = [&](const Rival& better) {
            return probiou(own.shape, better.shape, reach) > threshold && (agnostic || better.group == own.group) &&
                   (rivalry.needs_nms || better.label != own.label);
        };
        if (thread < WARP) ranks[lane] = 0;
        bool stays = first + lane < count;
        for (u32 seen = 0; __syncthreads_or(stays) && seen < count; seen += RIVALS) {
            if (seen + thread < count) rivals[thread] = rival_at(seen + thread);
            __syncthreads();
            u32 rank = 0;
            for (u32 at = thread / WARP; at < min(RIVALS, count - seen) && stays && rank < rivalry.max_candidates; at += RIVALS / WARP) {
                if (rivals[at].key > own.key) rank += loses_to(rivals[at]) ? rivalry.max_candidates : 1;
            }
            atomicAdd(&ranks[lane], rank);
            __syncthreads();
            stays = stays && ranks[lane] < rivalry.max_candidates;
        }
        if (stays && thread < WARP) out.keys[share + atomicAdd(out.counts + frame, 1)] = own.key;
    }
}
