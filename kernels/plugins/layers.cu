// The plugins' kernels. Compiled after numbers.cuh and arguments.h. The grid's y is the batch item.

// One thread for each box.
extern "C" __global__ void yolo(const __grid_constant__ YoloArguments a) {
    const u32 cells = a.width * a.height, boxes = cells * a.anchor_count;
    const u32 box = blockIdx.x * blockDim.x + threadIdx.x;
    if (box >= boxes) return;
    const u32 anchor = box / cells, cell = box % cells;
    const u64 first = ((u64)blockIdx.y * a.anchor_count + anchor) * (5 + a.classes) * cells + cell;
    const auto field = [&](u32 index) { return load(a.input, a.type, first + index * cells); };
    const auto probability = [&](float value) { return a.new_coords ? value : sigmoid(value); };

    float* const record = a.output + ((u64)blockIdx.y * boxes + box) * 7;
    for (u32 axis = 0; axis < 2; ++axis) {
        const float grid = axis ? a.height : a.width, position = axis ? cell / a.width : cell % a.width;
        const float centre = (position + a.scale_xy * probability(field(axis)) - (a.scale_xy - 1.0f) / 2.0f) / grid;
        const float size = field(2 + axis), growth = a.new_coords ? 4.0f * size * size : expf(size);
        const float extent = growth * a.anchors[2 * anchor + axis] / (grid * a.stride);
        record[axis] = centre - extent / 2.0f;
        record[2 + axis] = extent;
    }
    const Best best = best_of(a.input, a.type, first + 5 * cells, cells, a.classes);
    record[4] = probability(field(4));
    record[5] = best.index;
    record[6] = probability(best.value);
}

// One thread for each element.
extern "C" __global__ void activate(const __grid_constant__ ActivateArguments a) {
    const u32 element = blockIdx.x * blockDim.x + threadIdx.x;
    if (element >= a.elements) return;
    const u32 field = element / a.cells % a.fields;
    const u64 at = (u64)blockIdx.y * a.elements + element;
    const float value = load(a.input, a.type, at);
    store(a.output, a.type, at, field == 2 || field == 3 ? expf(value) : sigmoid(value));
}

// One thread for each element.
extern "C" __global__ void join(const __grid_constant__ JoinArguments a) {
    const u32 column = a.starts[0] + blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= a.starts[a.count]) return;
    u32 input = 0;
    while (column >= a.starts[input + 1]) ++input;
    const u64 from = (u64)blockIdx.y * (a.starts[input + 1] - a.starts[input]) + column - a.starts[input];
    store(a.output, a.type, (u64)blockIdx.y * a.row + column, load(a.inputs[input], a.type, from));
}
