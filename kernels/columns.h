// The layout for GPUs. A work-item owns one aligned word of VEC bytes in the output, and the same word of the
// following steps. It gathers the word from lanes of UNIT bytes, each of which it locates only once.

#define LANES (VEC / UNIT)
// Steps whose loads are all issued before the first store.
#define BATCH 4

#define BYTES_1 uchar
#define BYTES_2 ushort
#define BYTES_4 uint
#define BYTES_8 uint2
#define BYTES_16 uint4
#define PASTE(a, b) a##b
#define BYTES(n) PASTE(BYTES_, n)

typedef BYTES(UNIT) Unit;
typedef BYTES(VEC) Word;

typedef union {
    Word whole;
    Unit lanes[LANES];
    uchar bytes[VEC];
} Pack;

// Where a word lies. At the ends of a line, only the lanes from `low` up to `high` belong to the output.
typedef struct {
    __global uchar *to;
    int low, high;
} Target;

INLINE Unit constant_unit(ulong value) {
#if UNIT == 16
    return as_uint4((ulong2)(value));
#elif UNIT == 8
    return as_uint2(value);
#else
    return (Unit)value;
#endif
}

INLINE Pack gather(const Source *lanes, int step) {
    Pack pack;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        __global const uchar *from = lanes[lane].from + (long)step * lanes[lane].pitch;
        pack.lanes[lane] = lanes[lane].is_constant ? constant_unit(lanes[lane].value) : *(__global const Unit *)from;
    }
    return pack;
}

INLINE void load_steps(const Call *call, int operand, const Source *lanes, bool whole, int step, int count,
                       Pack *packs) {
#if OPERANDS == 2
    __global const uchar *from = lanes[0].from + (long)step * lanes[0].pitch;
    if (UNIT > 1 && call->operands[operand].repeats) {
        #pragma unroll
        for (int n = 0; n < count; n++) {
            #pragma unroll
            for (int lane = 0; lane < LANES; lane++)
                packs[n].lanes[lane] = (Unit)(lanes[lane].from[(long)(step + n) * lanes[lane].pitch] * 0x01010101u);
        }
        return;
    }
    if (LANES > 1 && whole && call->operands[operand].mirrors) {
        #pragma unroll
        for (int n = 0; n < count; n++) packs[n].whole = *(__global const Word *)(from + (long)n * lanes[0].pitch);
        return;
    }
#endif
    #pragma unroll
    for (int n = 0; n < count; n++) packs[n] = gather(lanes, step + n);
}

INLINE void move_steps(const Grid *grid, const Call *call, Target target, const Source *lanes, int step, int count) {
    bool whole = LANES == 1 || target.high - target.low == LANES;
    Pack packs[BATCH];
    load_steps(call, 0, lanes, whole, step, count, packs);
#if OPERANDS == 2
    Pack others[BATCH];
    load_steps(call, 1, lanes + LANES, whole, step, count, others);
    #pragma unroll
    for (int n = 0; n < count; n++) packs[n].whole = (Word)COMBINE(call, packs[n].whole, others[n].whole);
#endif
#if REQUANTIZE
    #pragma unroll
    for (int n = 0; n < count; n++) {
        #pragma unroll
        for (int byte = 0; byte < VEC; byte++)
            packs[n].bytes[byte] = call->tables[lanes[byte / UNIT].table + packs[n].bytes[byte]];
    }
#endif
    Offset pitch = grid->out.pitch;
    if (whole) {
        #pragma unroll
        for (int n = 0; n < count; n++) *(__global Word *)(target.to + (long)(step + n) * pitch) = packs[n].whole;
        return;
    }
    #pragma unroll
    for (int n = 0; n < count; n++) {
        __global Unit *to = (__global Unit *)(target.to + (long)(step + n) * pitch);
        #pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            if (lane >= target.low && lane < target.high) to[lane] = packs[n].lanes[lane];
    }
}

// Moves `word` and as many of its next `wanted` steps as follow the same pitches. Returns how many.
INLINE Index move_column(const Grid *grid, const Call *call, __global uchar *out, Index word, Index wanted) {
    Index line = divide(word, grid->slots);
    Index line_start = line * grid->line;
    Index offset = OUTPUT_OFFSET(grid, call, point_of(grid, line_start));
    Offset first = (word - line * grid->slots.value) * LANES - (offset + grid->skew) % VEC / UNIT;
    Offset last = grid->line - 1;
    Target target;
    target.to = out + offset + (long)first * UNIT;
    target.low = max(-first, (Offset)0);
    target.high = min(last - first + 1, (Offset)LANES);

    Source lanes[OPERANDS * LANES];
    Index room = grid->sweep.value;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Point point = point_of(grid, line_start + clamp(first + lane, (Offset)0, last));
        #pragma unroll
        for (int operand = 0; operand < OPERANDS; operand++) {
            lanes[operand * LANES + lane] = locate(grid, call, operand, point);
            room = min(room, lanes[operand * LANES + lane].room);
        }
    }
    // A step along a line leaves its ragged end behind.
    bool ragged = target.high - target.low < LANES && grid->step.value < grid->line;
    int count = ragged ? 1 : steps_within(grid, room, wanted);
    if (target.low < target.high) {
        int step = 0;
        #pragma unroll 1
        for (; step + BATCH <= count; step += BATCH) move_steps(grid, call, target, lanes, step, BATCH);
        #pragma unroll 1
        for (; step < count; step++) move_steps(grid, call, target, lanes, step, 1);
    }
    return count;
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out) {
    Index item = get_global_id(0);
    if (item >= grid->items) return;
    Index word = item + divide(item, grid->team) * (grid->steps - 1) * grid->team.value;
    for (Index left = grid->steps; left > 0 && word < grid->words;) {
        Index moved = move_column(grid, call, out, word, left);
        left -= moved;
        word += moved * grid->team.value;
    }
}
