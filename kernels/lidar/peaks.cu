// From the head's maps to the cells that survive circle NMS. The twin of src/detector/lidar/peaks.rs.

struct Maps {
    // The heat map, and then reg, height, dim, rot and vel, whose channels do not count any variances.
    Floats of[6];
    float bands[16], yaw_norms[64];
    u32 band_count, has_variance;
};

struct Peak {
    float score;
    u32 label;
    float place[2];
    // The channels of the five maps in turn.
    float values[10], log_variances[10];
};

// In pinned host memory, and followed by the peaks.
struct Counts {
    u32 peaks, occupied_cells;
};

// A candidate's first two corners are its centre.
__device__ bool is_too_close(const float a[4], const float b[4], float radius) {
    const float x = a[0] - b[0], y = a[1] - b[1];
    return x * x + y * y < radius * radius;
}

// One thread for each cell of the maps.
extern "C" __global__ void find_candidates(const SweepJob* __restrict__ job, const __grid_constant__ Grid grid, const __grid_constant__ Maps maps, const Candidates out) {
    const u32 cell = blockIdx.x * blockDim.x + threadIdx.x, cells = out.box_count, columns = grid.cells[0] / grid.downsample;
    if (cell >= cells) return;
    const auto read = [&](u32 map, u32 channel) { return load(maps.of[map].values, maps.of[map].type, (u64)channel * cells + cell); };
    const Best best = best_of(maps.of[0].values, maps.of[0].type, cell, cells, maps.of[0].channels);
    const float score = sigmoid(best.value);
    const float x = grid.pillar[0] * grid.downsample * (cell % columns + read(1, 0)) + grid.min[0];
    const float y = grid.pillar[1] * grid.downsample * (cell / columns + read(1, 1)) + grid.min[1];
    u32 band = 0;
    while (band < maps.band_count && !(sqrtf(x * x + y * y) < maps.bands[band])) ++band;
    if (band == maps.band_count || score == 0.0f || score < job->scores[band * maps.of[0].channels + best.index]) return;
    const float sine = read(4, 0), cosine = read(4, 1);
    if (!(sqrtf(sine * sine + cosine * cosine) >= maps.yaw_norms[best.index])) return;
    out.boxes[cell] = {{x, y, 0.0f, 0.0f}, score, best.index, cell};
    out.keys[atomicAdd(out.counts, 1)] = (u64)__float_as_uint(score) << 32 | ~cell;
}

// One thread for each word of each peak, so that the writes to the host are wide.
extern "C" __global__ void gather_peaks(const __grid_constant__ Maps maps, u32 cells, const Suppression in, const Pillars work, Counts* out) {
    constexpr u32 WORDS = sizeof(Peak) / 4;
    const u32 at = blockIdx.x * blockDim.x + threadIdx.x, word = at % WORDS;
    if (at == 0) *out = {*in.kept_counts, *work.count};
    if (at / WORDS >= *in.kept_counts) return;
    const Candidate& kept = in.kept[at / WORDS];
    float value = word == 0 ? kept.score : word == 1 ? __uint_as_float(kept.label) : word < 4 ? kept.corners[word - 2] : 0.0f;
    if (word >= 4 && (word < 14 || maps.has_variance)) {
        u32 map = 1, channel = (word - 4) % 10;
        while (channel >= maps.of[map].channels) channel -= maps.of[map++].channels;
        if (word >= 14) channel += maps.of[map].channels;
        value = load(maps.of[map].values, maps.of[map].type, (u64)channel * cells + kept.row);
    }
    ((float*)(out + 1))[at] = value;
}
