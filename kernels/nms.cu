// Greedy non-maximum suppression. The twin of src/detector/reference/nms.rs.
//
// One block serves a frame. It takes the candidates best first, up to a block's worth in each round, until
// enough are kept. So the result is exact however many there are, and most frames need one round.

constexpr u32 ROUND = 1024;
// Choosing a round's candidates stops early once it has this many.
constexpr u32 LEAST_ROUND = 256;
constexpr u32 WARP = 32;

struct Suppression {
    // For each frame, room for `capacity` boxes: on the device while they are chosen, and in pinned host memory.
    Candidate* kept;
    Candidate* results;
    u32* result_counts;
    // The counts again, on the device.
    u32* kept_counts;
    // The counts that `decode` added to, which are set back to 0.
    u32* decoded_counts;
    // `only_sorts` is set where another kernel has already suppressed.
    u32 capacity, max_candidates, needs_nms, only_sorts;
};

// The lowest key of the next round: LEAST_ROUND to ROUND keys lie between it and `bound`. More than ROUND keys
// must be below `bound`. It is a radix selection, a byte at a time from the top.
__device__ u64 round_floor(const u64* keys, u32 count, u64 bound) {
    __shared__ u32 histogram[256], crossing, taken;
    const u32 thread = threadIdx.x;
    u64 prefix = 0;
    u32 sure = 0;
    for (int shift = 56;; shift -= 8) {
        if (thread < 256) histogram[thread] = 0;
        __syncthreads();
        for (u32 at = thread; at < count; at += ROUND) {
            const u64 key = keys[at];
            if (key < bound && key >> shift >> 8 == prefix) atomicAdd(&histogram[key >> shift & 255], 1);
        }
        __syncthreads();
        if (thread < 256 && histogram[thread] != 0) {
            u32 above = sure;
            for (u32 bin = thread + 1; bin < 256; ++bin) above += histogram[bin];
            if (above <= ROUND && above + histogram[thread] > ROUND) crossing = thread, taken = above;
        }
        __syncthreads();
        prefix = prefix << 8 | crossing;
        sure = taken;
        if (sure >= LEAST_ROUND || shift == 0) return (prefix + 1) << shift;
    }
}

// Whether a box suppresses a worse one. Each translation unit has its own.
__device__ bool is_too_close(const float a[4], const float b[4], float threshold);

extern "C" __global__ void __launch_bounds__(ROUND) nms(const Job* __restrict__ job, const Candidates in, const Suppression out) {
    __shared__ u64 unsorted[ROUND];
    __shared__ Candidate sorted[ROUND];
    __shared__ u32 groups[ROUND], kept_masks[ROUND / WARP], gathered;
    const u32 frame = blockIdx.x, thread = threadIdx.x;
    if (frame >= job->frames) return;

    const u64* const keys = in.keys + (u64)frame * in.box_count * in.fan;
    Candidate* const kept = out.kept + (u64)frame * out.capacity;
    const u32 count = in.counts[frame], limit = min(count, out.max_candidates), wanted = job->max_detections;
    const bool agnostic = job->class_agnostic;
    const float threshold = job->iou_threshold;
    u32 seen = 0, kept_count = 0;

    for (u64 bound = ~0ULL; seen < limit && kept_count < wanted;) {
        const u64 floor = count - seen > ROUND ? round_floor(keys, count, bound) : 0;
        if (thread == 0) gathered = 0;
        __syncthreads();
        for (u32 at = thread; at < count; at += ROUND) {
            const u64 key = keys[at];
            if (key >= floor && key < bound) unsorted[atomicAdd(&gathered, 1)] = key;
        }
        __syncthreads();

        const u32 size = gathered;
        if (thread < size) {
            const u64 key = unsorted[thread];
            const Candidate candidate = in.candidate(frame, key);
            u32 rank = 0;
#pragma unroll 8
            for (u32 other = 0; other < size; ++other) rank += unsorted[other] > key;
            sorted[rank] = candidate;
            groups[rank] = rule_of(job, frame, candidate.label).merged;
        }
        __syncthreads();

        bool alive = thread < min(size, limit - seen);
        const Candidate own = sorted[alive ? thread : 0];
        const u32 own_group = groups[alive ? thread : 0];
        const auto loses_to = [&](const Candidate& better, u32 group) {
            return (agnostic || group == own_group) && (out.needs_nms || better.label != own.label) &&
                   is_too_close(better.corners, own.corners, threshold);
        };
        if (out.only_sorts) {
            if (alive && kept_count + thread < wanted) kept[kept_count + thread] = own;
            kept_count = min(kept_count + min(size, limit - seen), wanted);
            alive = false;
        }
        for (u32 at = 0; at < kept_count && alive; ++at) alive = !loses_to(kept[at], rule_of(job, frame, kept[at].label).merged);

        // One warp at a time settles its own boxes, with no barrier. Then the later ones look at what it has kept.
        for (u32 first = 0; first < size && kept_count < wanted; first += WARP) {
            if (thread / WARP == first / WARP) {
                u32 mask = 0;
                for (u32 place = kept_count, rest; place < wanted && (rest = __ballot_sync(~0U, alive)) != 0; ++place) {
                    const u32 best = first + __ffs(rest) - 1;
                    mask |= rest & -rest;
                    if (thread == best) kept[place] = own;
                    alive = alive && thread != best && !loses_to(sorted[best], groups[best]);
                }
                if (thread == first) kept_masks[first / WARP] = mask;
            }
            __syncthreads();
            kept_count += __popc(kept_masks[first / WARP]);
            for (u32 rest = kept_masks[first / WARP]; rest != 0 && alive; rest &= rest - 1) {
                const u32 best = first + __ffs(rest) - 1;
                alive = !loses_to(sorted[best], groups[best]);
            }
        }
        __syncthreads();
        seen += size;
        bound = floor;
    }

    // Whole words, so that the writes to the host are few and wide.
    __syncthreads();
    u32* const results = (u32*)(out.results + (u64)frame * out.capacity);
    for (u32 at = thread; at < kept_count * sizeof(Candidate) / 4; at += ROUND) results[at] = ((const u32*)kept)[at];
    // The host watches the count, which reaches it sooner than news of the graph's end.
    if (thread < kept_count * sizeof(Candidate) / 4) __threadfence_system();
    __syncthreads();
    if (thread == 0) {
        out.result_counts[frame] = out.kept_counts[frame] = kept_count;
        in.counts[frame] = out.decoded_counts[frame] = 0;
    }
}
