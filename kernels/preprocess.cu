// Crops, turns, converts, resizes and normalises in one pass.
// The twin of src/data/frame/pixels.rs and src/detector/reference/preprocess.rs.

struct Recipe {
    void* input;
    u32 type, width, height, channels, channels_last;
    float pad;
    float weights[3][3], mean[3], gain[3];
    u32 unused;
};

struct Tap {
    u32 first, second;
    float weight;
};

__device__ Tap tap_of(u32 at, u32 source, u32 size) {
    const u32 position = min(max((2 * at + 1) * source, size) - size, (source - 1) * 2 * size);
    const u32 first = position / (2 * size), rest = position - first * 2 * size;
    return {first, first + (rest > 0), (float)rest / (float)(2 * size)};
}

// A tap of the upright picture, as columns (axis 0) or rows (1) of the whole frame.
__device__ Tap in_frame(const Frame& frame, u32 axis, Tap tap) {
    const u32 start = frame.first_pixel[axis];
    return {start + frame.step[axis] * tap.first, start + frame.step[axis] * tap.second, tap.weight};
}

__device__ const u8* row_of(const Frame& frame, u32 y) {
    return frame.pixels + (frame.rows ? frame.rows[y] : y / frame.row_step * frame.stride);
}

__device__ u32 sample(const Frame& frame, const u8* row, u32 at) {
    if (!frame.wide) return row[at];
    return (u32)row[2 * at + frame.wide - 1] << 8 | row[2 * at + 2 - frame.wide];
}

__device__ float3 to_bytes(const Frame& frame, u32 r, u32 g, u32 b) {
    if (frame.wide) return make_float3((r + 128) / 257, (g + 128) / 257, (b + 128) / 257);
    return make_float3(r, g, b);
}

__device__ float3 from_yuv(int y, int u, int v) {
    y = 1164 * max(y - 16, 0) + 500, u -= 128, v -= 128;
    const auto byte = [](int thousandths) { return min(max(thousandths / 1000, 0), 255); };
    return make_float3(byte(y + 1596 * v), byte(y - 391 * u - 813 * v), byte(y + 2018 * u));
}

__device__ float3 demosaic(const Frame& frame, u32 x, u32 y) {
    x = min(max(x, 1), frame.whole[0] - 2), y = min(max(y, 1), frame.whole[1] - 2);
    const u8 *above = row_of(frame, y - 1), *row = row_of(frame, y), *below = row_of(frame, y + 1);
    const auto sides = [&](const u8* of) { return sample(frame, of, x - 1) + sample(frame, of, x + 1); };
    const u32 own = sample(frame, row, x), across = sides(row), along = sample(frame, above, x) + sample(frame, below, x);
    const bool red_column = x % 2 == frame.detail[0], red_row = y % 2 == frame.detail[1];
    const bool green = red_column != red_row;
    // Of red and blue, the one that this row holds, and the other.
    const u32 near = green ? (across + 1) / 2 : own;
    const u32 far = green ? (along + 1) / 2 : (sides(above) + sides(below) + 2) / 4;
    return to_bytes(frame, red_row ? near : far, green ? own : (across + along + 2) / 4, red_row ? far : near);
}

__device__ float3 pixel_of(const Frame& frame, u32 x, u32 y) {
    const u32* const detail = frame.detail;
    if (frame.arrangement == BAYER) return demosaic(frame, x, y);
    const u8* const row = row_of(frame, y);
    if (frame.arrangement == PACKED) {
        const u32 at = x * detail[0];
        return to_bytes(frame, sample(frame, row, at + detail[1]), sample(frame, row, at + detail[2]), sample(frame, row, at + detail[3]));
    }
    if (frame.arrangement == YUV422) {
        const u8* const pair = row + x / 2 * 4;
        return from_yuv(pair[x % 2 * 2 + detail[0]], pair[1 - detail[0]], pair[3 - detail[0]]);
    }
    const u32 chroma_row = y >> detail[1];
    const u32 start = frame.rows ? frame.rows[frame.whole[1] + chroma_row] : frame.chroma_offset + chroma_row * frame.chroma_stride;
    const u8* const pair = frame.pixels + start + (x >> detail[1]) * 2;
    return from_yuv(row[x], pair[detail[0]], pair[1 - detail[0]]);
}

__device__ float3 blend(float3 a, float3 b, float weight) {
    return make_float3(a.x + (b.x - a.x) * weight, a.y + (b.y - a.y) * weight, a.z + (b.z - a.z) * weight);
}

__device__ float3 along_row(const Frame& frame, Tap tap, u32 y) {
    const float3 first = pixel_of(frame, tap.first, y);
    return tap.second == tap.first ? first : blend(first, pixel_of(frame, tap.second, y), tap.weight);
}

// One thread for each pixel of the network's input. The grid's z is the frame.
extern "C" __global__ void preprocess(const Job* __restrict__ job, const __grid_constant__ Recipe recipe) {
    const u32 x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= recipe.width || y >= recipe.height || blockIdx.z >= job->frames) return;
    const Frame frame = ((const Frame*)(job + 1))[blockIdx.z];

    float3 colour = make_float3(recipe.pad, recipe.pad, recipe.pad);
    // Left of or above the picture these wrap around, and so are beyond it too.
    const u32 column = x - frame.offset[0], row = y - frame.offset[1];
    if (column < frame.size[0] && row < frame.size[1]) {
        const Tap in_x = tap_of(column, frame.source[0], frame.size[0]), in_y = tap_of(row, frame.source[1], frame.size[1]);
        const Tap across = in_frame(frame, 0, frame.sideways ? in_y : in_x), down = in_frame(frame, 1, frame.sideways ? in_x : in_y);
        colour = along_row(frame, across, down.first);
        if (down.second != down.first) colour = blend(colour, along_row(frame, across, down.second), down.weight);
    }

    const u64 pixels = recipe.width * recipe.height, pixel = y * recipe.width + x;
    for (u32 channel = 0; channel < recipe.channels; ++channel) {
        const float* const weights = recipe.weights[channel];
        const float value = colour.x * weights[0] + colour.y * weights[1] + colour.z * weights[2];
        const u64 at = recipe.channels_last ? pixel * recipe.channels + channel : channel * pixels + pixel;
        store(recipe.input, recipe.type, blockIdx.z * pixels * recipe.channels + at, (value - recipe.mean[channel]) * recipe.gain[channel]);
    }
}
