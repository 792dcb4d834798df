// The layout for GPUs that combines truth values on rows of any width. A work-item holds its word as Flags, and
// locates runs of lanes where the columns layout locates every lane.

// Sets the lanes from `lane` to the end of their run or of the word. Returns how many those are.
INLINE uint load_run(const Grid *grid, const Operand *operand, __global const uchar *buffer, Target target,
                         uint lane, const Index *ahead, int count, Flags *flags) {
    const BroadcastRun *run = &operand->run;
    Index first = target.first + lane, column = modulo(first, run->row);
    uint lanes = min(run->lanes.value - modulo(first, run->lanes), (Index)(target.high - lane));
    uint bytes = run->bytes ? run->bytes : divide(column + lanes - 1, run->row) + 1;
    Index at = offset_of_unit(grid, &operand->array, first) - column * operand->array.strides[0];
    // Only the last word's worth of a long row matters.
    uint turn = lane - sub_sat(column, sub_sat(run->row.value, (Index)LANES));
    Flags copies = run->copies, wanted = lowest_flags(lanes) << lane;
    if (max(at + ahead[0], at + ahead[count - 1]) + LANES + LOAD <= run->end) {
        #pragma unroll
        for (int n = 0; n < count; n++) {
            Flags loaded = (Flags)load_flags(buffer + (Index)(at - at % LOAD + ahead[n]), LANES + LOAD) >> at % LOAD;
            flags[n] |= rotate((loaded & lowest_flags(bytes)) * copies, turn) & wanted;
        }
        return lanes;
    }
    Flags filled = lowest_flags(run->width) * copies;
    // No `do` loops here: Mesa's rusticl 25 aborts on one that has a pragma.
    #pragma unroll 1
    for (; bytes; bytes--) {
        Flags placed = rotate(filled, turn) & wanted;
        #pragma unroll
        for (int n = 0; n < count; n++)
            if (buffer[(Index)(at + ahead[n])]) flags[n] |= placed;
        at += run->stride;
        filled <<= run->width;
    }
    return lanes;
}

// An operand's word at `count` steps from `step`. Steps after `last` repeat that one.
INLINE void load_operand(const Grid *grid, const Call *call, int number, Target target, int step, int last, int count,
                         Flags *flags) {
    const Operand *operand = &call->operands[number];
    __global const uchar *buffer = call->buffers[number];
    Index ahead[BATCH];
    #pragma unroll
    for (int n = 0; n < count; n++) {
        ahead[n] = min(step + n, last) * operand->array.pitch;
        flags[n] = 0;
    }
    if (operand->mirrors && is_whole(target)) {
        Index at = offset_of_unit(grid, &operand->array, target.first);
        #pragma unroll
        for (int n = 0; n < count; n++) {
            Word word = load_bytes(VEC, buffer + (Index)(at + ahead[n]));
            flags[n] = flags_of(word.xy) | flags_of(word.zw) << 8;
        }
        return;
    }
    uint lane = target.low;
    #pragma unroll 1
    while (lane < target.high) lane += load_run(grid, operand, buffer, target, lane, ahead, count, flags);
}

INLINE void store_steps(Target target, int step, int length, const Flags *results) {
    if (is_whole(target)) {
        #pragma unroll
        for (int n = 0; n < BATCH; n++)
            if (step + n < length) store_bytes(VEC, target_at(target, step + n), word_of(results[n]));
        return;
    }
    #pragma unroll 1
    for (int lane = target.low; lane < target.high; lane++) {
        #pragma unroll
        for (int n = 0; n < BATCH; n++)
            if (step + n < length) target_at(target, step + n)[lane] = results[n] >> lane & 1;
    }
}

// Moves `word` and as many of its next `wanted` steps as follow the same pitches. Returns how many.
INLINE int move_column(const Grid *grid, const Call *call, __global uchar *out, Index word, Index wanted) {
    Target target = target_of(grid, call, out, word);
    Index along = modulo(lane_point(grid, target, 0).number, grid->sweep) + max(target.high - target.low - 1, 0);
    int length = column_length(grid, target, along < grid->sweep.value ? grid->sweep.value - along : 1, wanted);
    if (target.low >= target.high) return length;
    fetch_edges(grid, target, length);
    Flags flags[OPERANDS][BATCH], results[BATCH];
    #pragma unroll
    for (int number = 0; number < OPERANDS; number++) {
        if (call->operands[number].array.pitch != 0) continue;
        load_operand(grid, call, number, target, 0, 0, 1, flags[number]);
        #pragma unroll
        for (int n = 1; n < BATCH; n++) flags[number][n] = flags[number][0];
    }
    #pragma unroll 1
    for (int step = 0; step < length; step += BATCH) {
        #pragma unroll
        for (int number = 0; number < OPERANDS; number++)
            if (call->operands[number].array.pitch != 0)
                load_operand(grid, call, number, target, step, length - 1, BATCH, flags[number]);
        #pragma unroll
        for (int n = 0; n < BATCH; n++) results[n] = MAJORITY(flags[0][n], flags[1][n], call->either);
        store_steps(target, step, length, results);
    }
    return length;
}
