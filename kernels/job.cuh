// What changes from one launch of the graph to the next. src/detector/backend/gpu/abi mirrors the structs.

// Followed in memory by the frames, and then by each frame's class rules. Each tile counts as a frame.
struct Job {
    u32 frames;
    u32 max_detections;
    u32 class_agnostic;
    u32 classes;
    float iou_threshold;
    float lowest_threshold;
    u32 rules_offset;
    u32 makes_masks;
    // Pinned host memory for keypoints, angles or masks, and each frame's share of it.
    u32* rooms;
    u64 room_words;
};

enum Arrangement { PACKED, YUV422, SEMI_PLANAR, BAYER };

struct Frame {
    const u8* pixels;
    // The offset of each row, and then of each chroma row. Null if the rows are evenly spaced.
    const u32* rows;
    // Otherwise row y starts at y / row_step * stride.
    u32 stride, row_step;
    u32 chroma_offset, chroma_stride;
    // The width and height of all the pixels.
    u32 whole[2];
    // The upright picture that is cropped from them: its size, its size once resized, and its place in the input.
    u32 source[2], size[2], offset[2];
    // The column and row of its first pixel, and the step from there to the next column and row, which is 1 or -1.
    u32 first_pixel[2];
    int step[2];
    // Whether its x runs along the columns, and its y along the rows.
    u32 sideways, unused;
    u32 arrangement;
    // PACKED: channels, and the places of red, green and blue. YUV422: the place of the first Y.
    // SEMI_PLANAR: the place of U, and the chroma's shift. BAYER: the column and row of the first red.
    u32 detail[4];
    // 0 for 8-bit samples. Otherwise 1 if the high byte comes first, and 2 if it comes second.
    u32 wide;
    // Network pixels for each source pixel.
    double scale[2];
};

struct ClassRule {
    float threshold;
    u32 merged;
};

struct Candidate {
    float corners[4];
    float score;
    u32 label;
    // The box's place among all the boxes of the head.
    u32 row;
};

// Where `decode` leaves its work for `nms`. Each frame of the batch has its own share of each array.
struct Candidates {
    // One key for each candidate: the bits of its score, followed by the complement of box * fan + class.
    // A greater key is a better candidate, and no two are equal. There is room for every box and class.
    u64* keys;
    u32* counts;
    // For each box that has a candidate, its corners, its row and, where `fan` is 1, its class.
    Candidate* boxes;
    u32 box_count;
    // How many candidates one box can give: 1, or with multi_label the number of classes.
    u32 fan;

    __device__ Candidate candidate(u32 frame, u64 key) const {
        const u32 order = ~(u32)key;
        Candidate candidate = boxes[(u64)frame * box_count + order / fan];
        candidate.score = __uint_as_float(key >> 32);
        if (fan > 1) candidate.label = order % fan;
        return candidate;
    }
};

__device__ inline ClassRule rule_of(const Job* job, u32 frame, u32 label) {
    const ClassRule* const rules = (const ClassRule*)((const u8*)job + job->rules_offset);
    ClassRule rule = rules[frame * (job->classes + 1) + min(label, job->classes)];
    if (label >= job->classes) rule.merged = label;
    return rule;
}

// Brings the job over from pinned host memory, which is quicker than a copy node in the graph.
extern "C" __global__ void begin(const u64* from, u64* to, u32 words) {
    const u32 at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < words) to[at] = from[at];
}
