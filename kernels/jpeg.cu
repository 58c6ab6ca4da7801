// Tells whether a JPEG's data holds all of its blocks. src/detector/backend/gpu/jpeg/check.rs mirrors the structs.
//
// Huffman-coded data can only be read from its start, but a reader that starts anywhere soon falls into step with the
// true one. So each thread reads a piece from a guess, and again from where the piece before it ended, until no start
// changes. By then every start is the true one.

constexpr u32 READERS = 512;
constexpr u32 QUICK_BITS = 10;

struct Code {
    // For each length less one: the first 16 bits that begin with a longer word, and what takes a word to its symbol.
    u32 limits[16];
    int offsets[16];
    // For the first QUICK_BITS bits, a word's length and, in the low byte, its symbol. 0 for a longer word.
    unsigned short quick[1 << QUICK_BITS];
    u8 symbols[256];
};

// All places are in bits.
struct Piece {
    u32 start, end, run_end;
    // For the first piece of a run, the blocks that the run must hold. Otherwise 0.
    u32 run_blocks;
    // The reader's state where it came in and where it left: its place, its block in the unit and its coefficient.
    u64 entered, left;
    // The blocks that ended in it before any fault.
    u32 blocks, has_fault;
};

// Followed in memory by the data, and at `pieces_offset` by the pieces.
struct Scan {
    // In pinned host memory.
    u32* is_whole;
    u32 pieces_offset, piece_count;
    // The blocks in a unit, and two bits for the component of each.
    u32 unit_blocks, components;
    // For each component, the code of a block's first coefficient and that of the others.
    Code codes[3][2];
};

struct Scans {
    Scan* of[32];
};

__device__ void read_piece(const Scan* __restrict__ scan, const u32* __restrict__ data, Piece& piece, u64 state) {
    const u32 end = piece.end, run_end = piece.run_end, unit_blocks = scan->unit_blocks, components = scan->components;
    u32 at = state >> 32, block = state >> 8 & 255, coefficient = state & 255, blocks = 0, has_fault = 0;
    // All threads fetch a word in the same step, well before they need it, so that none makes the others wait for memory.
    const auto turned = [](u32 word) { return __byte_perm(word, 0, 0x0123); };
    for (u32 index = at / 32, first = turned(data[index]), second = turned(data[index + 1]); at < end; ++index) {
        const u32 third = data[index + 2];
        while (at < min(end, 32 * (index + 1))) {
            const Code& code = scan->codes[components >> 2 * block & 3][coefficient > 0];
            const u32 ahead = __funnelshift_l(second, first, at) >> 16;
            u32 length = code.quick[ahead >> (16 - QUICK_BITS)], symbol = length & 255;
            if ((length >>= 8) == 0) {
                for (length = QUICK_BITS + 1; length <= 16 && ahead >= code.limits[length - 1];) ++length;
                if (length <= 16) symbol = code.symbols[(ahead >> (16 - length)) + code.offsets[length - 1]];
            }
            const u32 zeros = symbol >> 4, value_bits = symbol & 15;
            // The ones that fill a run's last byte are no word, and no fault.
            if (at + length + value_bits > run_end) {
                at = run_end;
                break;
            }
            at += length + value_bits;
            coefficient = coefficient == 0 ? 1 : value_bits == 0 && zeros < 15 ? 64 : coefficient + zeros + 1;
            has_fault |= length > 16 || coefficient > 64;
            if (coefficient >= 64) coefficient = 0, blocks += !has_fault, block = block + 1 == unit_blocks ? 0 : block + 1;
        }
        first = second, second = turned(third);
    }
    piece.entered = state, piece.blocks = blocks, piece.has_fault = has_fault;
    *(volatile u64*)&piece.left = (u64)at << 32 | block << 8 | coefficient;
}

// One block of threads for each picture.
extern "C" __global__ void __launch_bounds__(READERS) check_jpeg(const __grid_constant__ Scans scans) {
    const Scan* const scan = scans.of[blockIdx.x];
    Piece* const pieces = (Piece*)((u8*)scan + scan->pieces_offset);
    const u32 count = scan->piece_count;
    for (bool is_guess = true, has_changed = true; has_changed; is_guess = false) {
        has_changed = false;
        for (u32 index = threadIdx.x; index < count; index += READERS) {
            Piece& piece = pieces[index];
            const u64 state = is_guess || piece.run_blocks ? (u64)piece.start << 32 : *(volatile u64*)&pieces[index - 1].left;
            if (is_guess || state != piece.entered) read_piece(scan, (const u32*)(scan + 1), piece, state), has_changed = true;
        }
        has_changed = __syncthreads_or(has_changed);
    }

    bool is_whole = true;
    for (u32 first = threadIdx.x; first < count; first += READERS) {
        const u32 needed = pieces[first].run_blocks;
        if (needed == 0) continue;
        u32 blocks = 0, has_fault = 0, next = first;
        do {
            if (!has_fault) blocks += pieces[next].blocks, has_fault = pieces[next].has_fault;
        } while (++next < count && pieces[next].run_blocks == 0);
        // Spare bytes after the picture's last block, which webcams write, do no harm.
        is_whole &= next == count ? blocks >= needed : blocks == needed && !has_fault;
    }
    is_whole = __syncthreads_and(is_whole);
    if (threadIdx.x == 0) *scan->is_whole = is_whole;
}
