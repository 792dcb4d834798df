// The general layout for GPUs. A work-item locates each lane of its word once, and then gathers the word step by step.

INLINE Pack gather(const Source *lanes, int step) {
    Pack pack;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) pack.lanes[lane] = load_unit(lanes[lane], step);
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
    bool whole = is_whole(target);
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
INLINE int move_column(const Grid *grid, const Call *call, __global uchar *out, Index word, Index wanted) {
    Target target = target_of(grid, call, out, word);
    Source lanes[OPERANDS * LANES];
    Index room = grid->sweep.value;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Point point = lane_point(grid, target, lane);
        #pragma unroll
        for (int operand = 0; operand < OPERANDS; operand++) {
            lanes[operand * LANES + lane] = locate(grid, call, operand, point);
            room = min(room, lanes[operand * LANES + lane].room);
        }
    }
    int length = column_length(grid, target, room, wanted), step = 0;
    if (LANES > 1 && target.low >= target.high) return length;
    #pragma unroll 1
    for (; step + BATCH <= length; step += BATCH) move_steps(grid, call, target, lanes, step, BATCH);
    #pragma unroll 1
    for (; step < length; step++) move_steps(grid, call, target, lanes, step, 1);
    return length;
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint *scratch) {
    for (Index word = first_word(grid, get_global_id(0)), left = grid->steps; left > 0 && word < grid->words;) {
        int moved = move_column(grid, call, out, word, left);
        left -= moved;
        word += moved * grid->team.value;
    }
}
