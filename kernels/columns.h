// The general layout for GPUs. A work-item locates each lane of its word once, and then gathers the word step by step.

#define MAX_FETCHED_STEPS 32

// Arrays of scalars, since Mesa's rusticl 25 miscompiles whole structs that are copied in an unrolled loop.
typedef struct {
    __global const uchar *from[LANES];
    Offset pitch[LANES];
    uint table[LANES];
} Lanes;

typedef struct {
    Target target;
    Lanes lanes[OPERANDS];
    Word first[OPERANDS];  // at step 0, for an operand that stands still
    Word kept, constants;  // the bits that come from the loads, and the others
} Column;

INLINE Word lane_mask(int lane, bool set) {
    return moved_to(lane * UNIT, first_bytes(UNIT, (Word)(set ? UINT_MAX : 0)));
}

INLINE bool has_loads(const Column *column) {
    return column->kept.x | column->kept.y | column->kept.z | column->kept.w;
}

INLINE Word load_repeated(int size, __global const uchar *from) {
    return first_bytes(size, (Word)(*from * 0x01010101u));
}

INLINE Word gather(const Call *call, const Lanes *lanes, bool repeats, int step) {
    Word word = 0;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        __global const uchar *from = lanes->from[lane] + (long)step * lanes->pitch[lane];
        Word unit = repeats ? load_repeated(UNIT, from) : load_bytes(UNIT, from);
        word |= moved_to(lane * UNIT, OPERANDS == 1 ? result_of(call, UNIT, lanes->table[lane], unit, unit) : unit);
    }
    return word;
}

#if OPERANDS == 2
INLINE void load_operand(const Call *call, const Column *column, int number, int step, int count, Word *words) {
    const Operand *operand = &call->operands[number];
    const Lanes *lanes = &column->lanes[number];
    if (operand->array.pitch == 0) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = column->first[number];
    } else if (UNIT > 1 && operand->repeats) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = gather(call, lanes, true, step + n);
    } else {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = gather(call, lanes, false, step + n);
    }
}
#endif

INLINE void move_steps(const Call *call, const Column *column, int step, int count) {
    Target target = column->target;
    Word words[BATCH];
#if OPERANDS == 2
    Word others[BATCH];
    load_operand(call, column, 0, step, count, words);
    load_operand(call, column, 1, step, count, others);
    #pragma unroll
    for (int n = 0; n < count; n++) words[n] = result_of(call, VEC, 0, words[n], others[n]);
#else
    // A constant lane loads its nearest neighbour, which is cheaper than a test. An empty input has none.
    #pragma unroll
    for (int n = 0; n < count; n++) words[n] = 0;
    if (has_loads(column)) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = gather(call, &column->lanes[0], false, step + n);
    }
    #pragma unroll
    for (int n = 0; n < count; n++) words[n] = (words[n] & column->kept) | column->constants;
#endif
    if (is_whole(target)) {
        #pragma unroll
        for (int n = 0; n < count; n++) store_bytes(VEC, target_at(target, step + n), words[n]);
        return;
    }
    #pragma unroll
    for (int n = 0; n < count; n++) {
        #pragma unroll
        for (int lane = 0; lane < LANES; lane++)
            if (lane >= target.low && lane < target.high)
                store_bytes(UNIT, target_at(target, step + n) + lane * UNIT, moved_from(lane * UNIT, words[n]));
    }
}

// Moves `word` and as many of its next `wanted` steps as follow the same pitches. Returns how many.
INLINE int move_column(const Grid *grid, const Call *call, __global uchar *out, Index word, Index wanted) {
    Column column;
    column.target = target_of(grid, call, out, word);
    column.kept = column.constants = 0;
    Index room = grid->sweep.value;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Point point = lane_point(grid, column.target, lane);
        #pragma unroll
        for (int operand = 0; operand < OPERANDS; operand++) {
            Source source = locate(grid, call, operand, &point);
            column.lanes[operand].from[lane] = source.from;
            column.lanes[operand].pitch[lane] = source.pitch;
            column.lanes[operand].table[lane] = source.table;
            room = min(room, source.room);
            column.kept |= lane_mask(lane, !source.is_constant);
            column.constants |= moved_to(lane * UNIT, source.is_constant ? load_constant(UNIT, source.value) : (Word)0);
        }
    }
    int length = column_length(grid, column.target, room, wanted), step = 0;
    if (LANES > 1 && column.target.low >= column.target.high) return length;
    fetch_edges(grid, column.target, length);
#if OPERANDS == 2
    #pragma unroll
    for (int number = 0; number < OPERANDS; number++) {
        const Operand *operand = &call->operands[number];
        if (operand->array.pitch == 0) column.first[number] = gather(call, &column.lanes[number], operand->repeats, 0);
    }
#elif UNIT <= 2 && VEC >= 4
    if (length > BATCH && length <= MAX_FETCHED_STEPS && has_loads(&column))
        fetch_steps(column.lanes[0].from[0], column.lanes[0].pitch[0], 0, length, 64 / VEC);
#endif
    #pragma unroll 1
    for (; step + BATCH <= length; step += BATCH) move_steps(call, &column, step, BATCH);
    #pragma unroll 1
    for (; step < length; step++) move_steps(call, &column, step, 1);
    return length;
}
