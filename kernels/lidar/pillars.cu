// From sweeps to the encoder's input, and from its output to the head's. The twin of src/detector/lidar/pillars.rs.
// src/detector/lidar/gpu/abi.rs mirrors the structs.
//
// No result depends on the order in which threads run. Each kernel leaves the counters that it has used up at zero.

constexpr u32 PILLAR_POINTS = 32;
constexpr u32 NONE = ~0U;
constexpr u32 COLUMN_THREADS = 256;

// The datatypes of sensor_msgs/PointField.
enum Kind { INT8 = 1, UINT8, INT16, UINT16, INT32, UINT32, FLOAT32, FLOAT64 };

struct Field {
    u32 offset, kind;
};

struct Layout {
    u32 count, width, step, row_step;
    // x, y, z and the intensity.
    Field fields[4];
    u32 is_bigendian, unused;
};

struct Sweep {
    const u8* bytes;
    Layout layout;
    double pose[3][4];
    float lag;
    // The number of its first point, counted through all sweeps.
    u32 first;
};

// What changes from one launch of the graph to the next. It begins as the job of `nms`.
struct SweepJob {
    Job nms;
    ClassRule rule;
    u32 sweep_count, point_count;
    Sweep sweeps[16];
    // For each band of distance, each class's least score.
    float scores[16 * 64];
};

struct Grid {
    float min[3], max[3], pillar[3];
    u32 cells[2], downsample, max_pillars, features;
};

struct Floats {
    void* values;
    u32 type, channels;
};

struct Pillars {
    // For each point: its place and its intensity, and its cell or NONE.
    float4* points;
    u32* point_cells;
    // For each cell, its number of points. For each column of cells, how many of them have any.
    u32* cell_counts;
    u32* column_counts;
    // Each cell's pillar or NONE, and each pillar's cell.
    u32* cell_pillars;
    u32* pillar_cells;
    // The numbers of each pillar's points, in any order. Where each pillar's begin and end, and how many there are.
    u32* listed;
    uint2* pillar_lists;
    u32* listed_count;
    // The occupied cells, of which the first `max_pillars` are pillars.
    u32* count;
};

// A field need not be aligned.
__device__ float read_field(const u8* point, Field field, bool is_bigendian) {
    if (field.kind < INT8 || field.kind > FLOAT64) return 0.0f;
    const u32 size = field.kind <= UINT8 ? 1 : field.kind <= UINT16 ? 2 : field.kind <= FLOAT32 ? 4 : 8;
    if (field.kind == FLOAT32 && !is_bigendian && (u64)(point + field.offset) % 4 == 0) return *(const float*)(point + field.offset);
    u64 bits = 0;
    for (u32 at = 0; at < size; ++at) bits |= (u64)point[field.offset + at] << 8 * (is_bigendian ? size - 1 - at : at);
    switch (field.kind) {
        case FLOAT32: return __uint_as_float(bits);
        case FLOAT64: return __longlong_as_double(bits);
        case INT8: return (signed char)bits;
        case INT16: return (short)bits;
        case INT32: return (int)bits;
        default: return (u32)bits;
    }
}

__device__ const Sweep& sweep_of(const SweepJob* job, u32 point) {
    u32 index = job->sweep_count - 1;
    while (point < job->sweeps[index].first) --index;
    return job->sweeps[index];
}

extern "C" __global__ void mark_cells(const SweepJob* __restrict__ job, const __grid_constant__ Grid grid, const Pillars work) {
    for (u32 point = blockIdx.x * blockDim.x + threadIdx.x; point < job->point_count; point += gridDim.x * blockDim.x) {
        const Sweep& sweep = sweep_of(job, point);
        const Layout& layout = sweep.layout;
        const u32 index = point - sweep.first;
        const u8* const bytes = sweep.bytes + (u64)(index / layout.width) * layout.row_step + (u64)(index % layout.width) * layout.step;
        float own[4], place[3];
        for (u32 at = 0; at < 4; ++at) own[at] = read_field(bytes, layout.fields[at], layout.is_bigendian);
        // A beam with no return is all zeros, or has a number that fails the comparisons below.
        bool is_inside = own[0] != 0.0f || own[1] != 0.0f || own[2] != 0.0f;
        for (u32 axis = 0; axis < 3; ++axis) {
            const double* const row = sweep.pose[axis];
            place[axis] = row[0] * own[0] + row[1] * own[1] + row[2] * own[2] + row[3];
            is_inside &= place[axis] >= grid.min[axis] && place[axis] < grid.max[axis];
        }
        u32 cell = NONE;
        if (is_inside) {
            const auto along = [&](u32 axis) { return min((u32)((place[axis] - grid.min[axis]) / grid.pillar[axis]), grid.cells[axis] - 1); };
            cell = along(1) * grid.cells[0] + along(0);
            if (atomicAdd(&work.cell_counts[cell], 1) == 0) atomicAdd(&work.column_counts[along(0)], 1);
            work.points[point] = make_float4(place[0], place[1], place[2], isfinite(own[3]) ? own[3] : 0.0f);
        }
        work.point_cells[point] = cell;
    }
}

// One block for each column. Pillars are numbered from the front, so that those that do not fit are the rearmost.
extern "C" __global__ void __launch_bounds__(COLUMN_THREADS) number_pillars(const __grid_constant__ Grid grid, const Pillars work) {
    __shared__ u32 ahead, warp_counts[COLUMN_THREADS / WARP];
    const u32 column = blockIdx.x, thread = threadIdx.x;
    if (thread == 0) ahead = 0;
    __syncthreads();
    for (u32 other = column + 1 + thread; other < grid.cells[0]; other += COLUMN_THREADS) atomicAdd(&ahead, work.column_counts[other]);
    __syncthreads();
    u32 next = ahead;
    for (u32 first_row = 0; first_row < grid.cells[1]; first_row += COLUMN_THREADS) {
        const u32 row = first_row + thread, cell = row * grid.cells[0] + column;
        const u32 points = row < grid.cells[1] ? work.cell_counts[cell] : 0, occupied = __ballot_sync(~0U, points > 0);
        if (thread % WARP == 0) warp_counts[thread / WARP] = __popc(occupied);
        __syncthreads();
        u32 pillar = next + __popc(occupied & ((1U << thread % WARP) - 1));
        for (u32 warp = 0; warp < COLUMN_THREADS / WARP; ++warp) pillar += warp < thread / WARP ? warp_counts[warp] : 0, next += warp_counts[warp];
        const bool fits = points > 0 && pillar < grid.max_pillars;
        if (row < grid.cells[1]) work.cell_pillars[cell] = fits ? pillar : NONE;
        if (fits) {
            const u32 start = atomicAdd(work.listed_count, points);
            work.pillar_cells[pillar] = cell, work.pillar_lists[pillar] = make_uint2(start, start);
        }
        if (points > 0) work.cell_counts[cell] = 0;
        __syncthreads();
    }
    if (column == 0 && thread == 0) *work.count = next;
}

extern "C" __global__ void list_points(const SweepJob* __restrict__ job, const __grid_constant__ Grid grid, const Pillars work) {
    const u32 start = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
    if (start == 0) *work.listed_count = 0;
    for (u32 column = start; column < grid.cells[0]; column += threads) work.column_counts[column] = 0;
    for (u32 point = start; point < job->point_count; point += threads) {
        const u32 cell = work.point_cells[point], pillar = cell == NONE ? NONE : work.cell_pillars[cell];
        if (pillar != NONE) work.listed[atomicAdd(&work.pillar_lists[pillar].y, 1)] = point;
    }
}

// The lowest numbers of a list, rising over the threads of a warp, and then NONE. Each is inserted in its turn.
__device__ u32 earliest(const u32* __restrict__ listed, uint2 list) {
    const u32 lane = threadIdx.x % WARP;
    u32 own = NONE, next = list.x + lane < list.y ? listed[list.x + lane] : NONE;
    for (u32 at = list.x; at < list.y; at += WARP) {
        const u32 offered = next;
        next = at + WARP + lane < list.y ? listed[at + WARP + lane] : NONE;
        for (u32 rest = __ballot_sync(~0U, offered < __shfl_sync(~0U, own, WARP - 1)); rest != 0; rest &= rest - 1) {
            const u32 number = __shfl_sync(~0U, offered, __ffs(rest) - 1), before = __shfl_up_sync(~0U, own, 1);
            if (number < own) own = lane == 0 ? number : max(number, before);
        }
    }
    return own;
}

// One warp for each pillar, and one thread for each of its places. The rows beyond the pillars keep what they held.
extern "C" __global__ void fill_features(const SweepJob* __restrict__ job, const __grid_constant__ Grid grid, const Pillars work, const Floats out) {
    const u32 places = min(*work.count, grid.max_pillars) * PILLAR_POINTS;
    for (u32 place = blockIdx.x * blockDim.x + threadIdx.x; place < places; place += gridDim.x * blockDim.x) {
        const u32 pillar = place / PILLAR_POINTS, cell = work.pillar_cells[pillar];
        const u32 chosen = earliest(work.listed, work.pillar_lists[pillar]);
        const bool is_taken = chosen != NONE;
        const float4 point = is_taken ? work.points[chosen] : make_float4(0, 0, 0, 0);
        const u32 count = __popc(__ballot_sync(~0U, is_taken));
        const float own[3] = {point.x, point.y, point.z};
        const u32 indices[3] = {cell % grid.cells[0], cell / grid.cells[0], 0};
        u64 at = (u64)place * grid.features;
        const auto put = [&](float value) { store(out.values, out.type, at++, is_taken ? value : 0.0f); };
        for (u32 axis = 0; axis < 3; ++axis) put(own[axis]);
        if (grid.features == 11) put(point.w);
        put(is_taken ? sweep_of(job, chosen).lag : 0.0f);
        for (u32 axis = 0; axis < 3; ++axis) {
            float sum = 0.0f;
            for (u32 other = 0; other < count; ++other) sum += __shfl_sync(~0U, own[axis], other);
            put(own[axis] - sum / count);
        }
        for (u32 axis = 0; axis < 3; ++axis) {
            if (axis < 2 || grid.features > 9) put(own[axis] - (grid.pillar[axis] / 2 + indices[axis] * grid.pillar[axis] + grid.min[axis]));
        }
    }
}

// One thread for each cell, which it writes whether or not it has a pillar.
extern "C" __global__ void scatter(const __grid_constant__ Grid grid, const Pillars work, const Floats encoded, const Floats canvas) {
    const u32 cell = blockIdx.x * blockDim.x + threadIdx.x, cells = grid.cells[0] * grid.cells[1];
    if (cell >= cells) return;
    const u32 pillar = work.cell_pillars[cell];
    for (u32 channel = 0; channel < canvas.channels; ++channel) {
        const float value = pillar == NONE ? 0.0f : load(encoded.values, encoded.type, (u64)pillar * canvas.channels + channel);
        store(canvas.values, canvas.type, (u64)channel * cells + cell, value);
    }
}
