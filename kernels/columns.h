// The general layout for GPUs. A work-item locates each lane of its word once, and then gathers the word step by step.

#define MAX_FETCHED_STEPS 32

typedef struct {
    Target target;
    Source lanes[OPERANDS][LANES];
    Word first[OPERANDS];  // at step 0
    Word head[OPERANDS];   // the lanes that have the same source as lane 0
    Word kept, constants;  // the bits that come from the loads, and the others
} Column;

INLINE Word lane_mask(int lane, bool set) {
    return moved_to(lane * UNIT, first_bytes(UNIT, (Word)(set ? UINT_MAX : 0)));
}

INLINE Word gather(const Call *call, const Source *lanes, bool repeats, int step) {
    Word word = 0;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Word unit = repeats ? load_repeated(UNIT, address_at(lanes[lane], step))
                            : load_bytes(UNIT, address_at(lanes[lane], step));
        word |= moved_to(lane * UNIT, OPERANDS == 1 ? result_of(call, UNIT, lanes[lane].table, unit, unit) : unit);
    }
    return word;
}

#if OPERANDS == 2
INLINE void prepare_operand(const Call *call, Column *column, int number) {
    const Operand *operand = &call->operands[number];
    const Source *lanes = column->lanes[number];
    column->first[number] = operand->array.pitch == 0 ? gather(call, lanes, operand->repeats, 0) : (Word)0;
    column->head[number] = 0;
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) column->head[number] |= lane_mask(lane, lanes[lane].from == lanes[0].from);
}

// Two gathers would be bound by the number of loads, so each operand takes the cheapest way that it allows.
INLINE void load_operand(const Call *call, const Column *column, int number, int step, int count, Word *words) {
    const Operand *operand = &call->operands[number];
    const Source *lanes = column->lanes[number];
    if (operand->array.pitch == 0) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = column->first[number];
    } else if (LANES > 1 && operand->mirrors && is_whole(column->target)) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = load_bytes(VEC, address_at(lanes[0], step + n));
    } else if (LANES > 2 && operand->splits) {
        #pragma unroll
        for (int n = 0; n < count; n++)
            words[n] = bitselect(load_repeated(VEC, address_at(lanes[LANES - 1], step + n)),
                                 load_repeated(VEC, address_at(lanes[0], step + n)), column->head[number]);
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
    if (column->kept.x | column->kept.y | column->kept.z | column->kept.w) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = gather(call, column->lanes[0], false, step + n);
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

// Loads of single bytes keep too few bytes in flight, so neighbouring work-items share out a request for every step.
INLINE void fetch_sources(const Call *call, const Column *column, int length) {
    #pragma unroll
    for (int operand = 0; operand < OPERANDS; operand++) {
#if OPERANDS == 2
        if (!call->operands[operand].mirrors) continue;  // a broadcast operand is cached already
#endif
        #pragma unroll 1
        for (int step = get_local_id(0) % 8; step < length; step += 8)
            fetch(address_at(column->lanes[operand][0], step));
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
            column.lanes[operand][lane] = locate(grid, call, operand, point);
            room = min(room, column.lanes[operand][lane].room);
        }
        Source source = column.lanes[0][lane];
        column.kept |= lane_mask(lane, !source.is_constant);
        column.constants |= moved_to(lane * UNIT, source.is_constant ? load_constant(UNIT, source) : (Word)0);
    }
    int length = column_length(grid, column.target, room, wanted), step = 0;
    if (LANES > 1 && column.target.low >= column.target.high) return length;
    fetch_edges(grid, column.target, length);
#if UNIT == 1 && LANES >= 4
    if (length > 4 && length <= MAX_FETCHED_STEPS && !column.lanes[0][0].is_constant)
        fetch_sources(call, &column, length);
#endif
#if OPERANDS == 2
    #pragma unroll
    for (int operand = 0; operand < OPERANDS; operand++) prepare_operand(call, &column, operand);
#endif
    #pragma unroll 1
    for (; step + BATCH <= length; step += BATCH) move_steps(call, &column, step, BATCH);
    #pragma unroll 1
    for (; step < length; step++) move_steps(call, &column, step, 1);
    return length;
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    for (Index word = first_word(grid, get_global_id(0)), left = grid->steps; left > 0 && word < grid->words;) {
        int moved = move_column(grid, call, out, word, left);
        left -= moved;
        word += moved * grid->team.value;
    }
}
