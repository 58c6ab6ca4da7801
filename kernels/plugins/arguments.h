// The arguments of the plugins' kernels, for both the host and the device.

constexpr int kMaxAnchors = 32;
constexpr int kMaxJoined = 32;

struct YoloArguments {
    const void* input;
    float* output;
    unsigned type, width, height, stride, classes, anchor_count, new_coords;
    float scale_xy;
    float anchors[2 * kMaxAnchors];
};

struct ActivateArguments {
    const void* input;
    void* output;
    unsigned type, cells, fields, elements;
};

// Joins up to kMaxJoined inputs. Input i fills `starts[i]` to `starts[i + 1]` of each output row.
struct JoinArguments {
    const void* inputs[kMaxJoined];
    void* output;
    unsigned starts[kMaxJoined + 1];
    unsigned type, count, row;
};
