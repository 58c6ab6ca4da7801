// What the kept boxes have beside a score: keypoints, an angle or a mask. The twin of src/detector/reference/extras.rs.
//
// The results go to pinned host memory, where each frame has a room of `job->room_words` words. The grid's z is the frame.

// The words of a mask that one block draws at a time, one for each thread. Each mask starts at a multiple of it.
constexpr u32 CHUNK = 256;
// The most logits that a block keeps. A chunk covers more only in a picture that is smaller than the prototypes.
constexpr u32 CACHED_CELLS = 4096;
constexpr u32 MOST_PROTOTYPES = 256;

// The source pixels that a mask may cover. Each of its rows starts a new word.
struct Window {
    u32 left, top, width, height;

    __device__ u32 row_words() const { return (width + 31) / 32; }
    __device__ u32 words() const { return row_words() * height; }
};

struct MaskPlace {
    Window window;
    // Where the mask's bits begin in the frame's room.
    u32 offset;
};

struct Extras {
    // The numbers that follow each box's scores, and for masks the prototypes' values in each cell.
    View numbers, prototypes;
    // For each frame, what `nms` kept.
    const Candidate* kept;
    const u32* kept_counts;
    // For each frame, room for `capacity` places, and the end of its last mask.
    MaskPlace* places;
    u32* ends;
    u32 capacity, fields;
    // The prototypes' columns and rows, and how many of them there are for each pixel of the network's input.
    u32 grid[2];
    float density[2];
};

// Fills the room with each kept box's numbers in turn.
extern "C" __global__ void gather(const Job* __restrict__ job, const Extras in) {
    const u32 frame = blockIdx.z;
    if (frame >= job->frames) return;
    float* const room = (float*)job->rooms + (u64)frame * job->room_words;
    const u32 count = in.kept_counts[frame] * in.fields;
    for (u32 at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        const u32 row = in.kept[(u64)frame * in.capacity + at / in.fields].row;
        room[at] = in.numbers.field(in.numbers.start(row), at % in.fields);
    }
}

__device__ inline u32 in_chunks(u32 words) { return (words + CHUNK - 1) / CHUNK * CHUNK; }

__device__ inline u32 first_mask_offset(u32 masks) { return in_chunks(masks * sizeof(MaskPlace) / 4); }

// Begins the room with each kept box's place. One block serves a frame.
extern "C" __global__ void place_masks(const Job* __restrict__ job, const Extras in) {
    __shared__ u32 end;
    const u32 frame = blockIdx.z;
    if (frame >= job->frames || !job->makes_masks) return;
    const Frame& picture = ((const Frame*)(job + 1))[frame];
    const u32 count = in.kept_counts[frame];
    if (threadIdx.x == 0) end = first_mask_offset(count);
    __syncthreads();
    for (u32 at = threadIdx.x; at < count; at += blockDim.x) {
        const Candidate box = in.kept[(u64)frame * in.capacity + at];
        u32 edges[4];
#pragma unroll
        for (u32 corner = 0; corner < 4; ++corner) {
            // In the host's arithmetic, so that the mask stays inside the box that the host reports.
            const double position = ((double)box.corners[corner] - picture.offset[corner % 2]) / picture.scale[corner % 2];
            edges[corner] = ceilf((float)fmin(fmax(position, 0.0), (double)picture.source[corner % 2]));
        }
        const Window window = {edges[0], edges[1], max(edges[2], edges[0]) - edges[0], max(edges[3], edges[1]) - edges[1]};
        const MaskPlace place = {window, atomicAdd(&end, in_chunks(window.words()))};
        in.places[(u64)frame * in.capacity + at] = place;
        ((MaskPlace*)(job->rooms + (u64)frame * job->room_words))[at] = place;
    }
    __syncthreads();
    if (threadIdx.x == 0) in.ends[frame] = end;
}

// The two cells under one source pixel, along one axis.
struct CellTap {
    u32 first, second;
    float weight;
};

// Finds source pixels among the prototypes' cells, along one axis.
struct CellAxis {
    float step, origin;
    u32 last;

    __device__ CellAxis(const Frame& picture, const Extras& in, u32 axis)
        : step((float)picture.size[axis] / picture.source[axis] * in.density[axis]),
          origin(picture.offset[axis] * in.density[axis] - 0.5f),
          last(in.grid[axis] - 1) {}

    __device__ CellTap tap(u32 pixel) const {
        const float position = fminf(fmaxf((pixel + 0.5f) * step + origin, 0.0f), last);
        const u32 first = position;
        return {first, min(first + 1, last), position - first};
    }
};

// The bits of up to 32 pixels of the row `y`, starting at `x`.
template <typename Logit>
__device__ u32 mask_word(const CellAxis& across, const CellAxis& down, u32 x, u32 y, u32 pixels, Logit logit) {
    const CellTap rows = down.tap(y);
    const auto in_column = [&](u32 column) {
        return logit(column, rows.first) * (1.0f - rows.weight) + logit(column, rows.second) * rows.weight;
    };
    u32 word = 0;
    for (u32 bit = 0; bit < pixels; ++bit) {
        const CellTap columns = across.tap(x + bit);
        word |= (u32)(in_column(columns.first) * (1.0f - columns.weight) + in_column(columns.second) * columns.weight > 0.0f) << bit;
    }
    return word;
}

// Draws the masks at the source's size, a bit for each pixel. If they do not fit, it draws none, and the host
// runs the frame again with a larger room.
extern "C" __global__ void __launch_bounds__(CHUNK) draw_masks(const Job* __restrict__ job, const Extras in) {
    __shared__ float cached[CACHED_CELLS], weights[MOST_PROTOTYPES];
    __shared__ u32 owner;
    const u32 frame = blockIdx.z, thread = threadIdx.x;
    if (frame >= job->frames || !job->makes_masks || in.ends[frame] > job->room_words) return;
    const Frame& picture = ((const Frame*)(job + 1))[frame];
    const CellAxis across(picture, in, 0), down(picture, in, 1);
    const MaskPlace* const places = in.places + (u64)frame * in.capacity;
    const u32 count = in.kept_counts[frame], end = in.ends[frame];
    const auto logit = [&](u32 column, u32 row) {
        const u64 start = in.prototypes.start(row * in.grid[0] + column);
        float sum = 0.0f;
#pragma unroll 8
        for (u32 index = 0; index < in.fields; ++index) sum += weights[index] * in.prototypes.field(start, index);
        return sum;
    };

    for (u32 chunk = first_mask_offset(count) + blockIdx.x * CHUNK; chunk < end; chunk += gridDim.x * CHUNK) {
        for (u32 at = thread; at < count; at += CHUNK) {
            if (chunk - places[at].offset < places[at].window.words()) owner = at;
        }
        __syncthreads();
        const Window window = places[owner].window;
        const u32 first = chunk - places[owner].offset, last = min(first + CHUNK, window.words()) - 1;
        if (thread < in.fields) weights[thread] = in.numbers.field(in.numbers.start(in.kept[(u64)frame * in.capacity + owner].row), thread);
        __syncthreads();

        const u32 left = across.tap(window.left).first, top = down.tap(window.top + first / window.row_words()).first;
        const u32 columns = across.tap(window.left + window.width - 1).second + 1 - left;
        const u32 cells = columns * (down.tap(window.top + last / window.row_words()).second + 1 - top);
        if (cells <= CACHED_CELLS) {
            for (u32 cell = thread; cell < cells; cell += CHUNK) cached[cell] = logit(left + cell % columns, top + cell / columns);
        }
        __syncthreads();

        if (first + thread <= last) {
            const u32 along = (first + thread) % window.row_words() * 32, pixels = min(window.width - along, 32);
            const u32 x = window.left + along, y = window.top + (first + thread) / window.row_words();
            const auto cached_logit = [&](u32 column, u32 row) { return cached[(row - top) * columns + column - left]; };
            job->rooms[(u64)frame * job->room_words + chunk + thread] =
                cells <= CACHED_CELLS ? mask_word(across, down, x, y, pixels, cached_logit) : mask_word(across, down, x, y, pixels, logit);
        }
    }
}
