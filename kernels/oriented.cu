// Suppression of oriented boxes. The twin of src/detector/reference/oriented.rs.
//
// A box goes if any better one overlaps it, kept or not. So each is judged on its own, by one warp, and `nms` then
// only has to sort those that are left.

// Beyond this many times the sum of their squared sides, the squared distance of two centres leaves no overlap.
constexpr float APART = 7.0f;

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

__device__ float squared_sides(const float corners[4]) {
    const float width = corners[2] - corners[0], height = corners[3] - corners[1];
    return width * width + height * height;
}

// Copies the keys of the candidates that stay from `in` to `out`. The grid's z is the frame.
extern "C" __global__ void suppress_oriented(const Job* __restrict__ job, const Candidates in, const Candidates out, const Rivalry rivalry) {
    const u32 frame = blockIdx.z, lane = threadIdx.x % WARP;
    if (frame >= job->frames) return;
    const u64 share = (u64)frame * in.box_count * in.fan;
    const u64* __restrict__ const keys = in.keys + share;
    const u32 count = in.counts[frame], warps = gridDim.x * blockDim.x / WARP;
    const auto angle_of = [&](const Candidate& box) { return rivalry.angles.field(rivalry.angles.start(box.row), 0); };

    for (u32 at = (blockIdx.x * blockDim.x + threadIdx.x) / WARP; at < count; at += warps) {
        const u64 key = keys[at];
        const Candidate own = in.candidate(frame, key);
        const Gaussian shape(own.corners, angle_of(own));
        const u32 group = rule_of(job, own.label).merged;
        const auto loses_to = [&](const Candidate& better) {
            const float x = (better.corners[0] + better.corners[2] - own.corners[0] - own.corners[2]) / 2.0f;
            const float y = (better.corners[1] + better.corners[3] - own.corners[1] - own.corners[3]) / 2.0f;
            return x * x + y * y <= APART * (squared_sides(own.corners) + squared_sides(better.corners)) &&
                   (job->class_agnostic || rule_of(job, better.label).merged == group) &&
                   (rivalry.needs_nms || better.label != own.label) &&
                   probiou(shape, Gaussian(better.corners, angle_of(better)), x, y) > job->iou_threshold;
        };
        bool stays = true;
        for (u32 first = 0, rank = 0; first < count && stays; first += WARP) {
            const u64 other = first + lane < count ? keys[first + lane] : 0;
            const bool is_beaten = __any_sync(~0U, other > key && loses_to(in.candidate(frame, other)));
            rank += __popc(__ballot_sync(~0U, other > key));
            stays = !is_beaten && rank < rivalry.max_candidates;
        }
        if (stays && lane == 0) out.keys[share + atomicAdd(out.counts + frame, 1)] = key;
    }
}
