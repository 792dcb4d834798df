// The layout for GPUs when long runs are misaligned. A word that lies within one run is cut from aligned loads.
// The other words are seams, which the work-group collects and then moves together, a lane for each work-item.

// The size of an aligned load.
#define LOAD 8
#define SEAM_BATCH 8

INLINE bool is_repeated(Source source) { return OPERANDS == 2 && source.stride == 0; }

// Units that a word needs from its run. The last aligned load must end within it, since the buffer may end there.
#define REACH (LANES + (LOAD - 1) / UNIT)

INLINE bool is_straight(Source source) {
    if (source.is_constant || is_repeated(source)) return source.run >= LANES;
    return source.stride == UNIT && source.run >= REACH;
}

INLINE Word load_shifted(__global const uchar *from) {
    uint shift = (size_t)from % LOAD;
    __global const uint2 *aligned = (__global const uint2 *)(from - shift);
    uint2 a = aligned[0], b = aligned[1], c = shift ? aligned[2] : (uint2)0;
    Word low = shift < 4 ? (Word)(a, b) : (Word)(a.y, b, c.x);
    Word high = (Word)(low.yzw, shift < 4 ? c.x : c.y);
    return convert_uint4(upsample(high, low) >> shift % 4 * 8);
}

INLINE void load_words(Source source, int step, int count, Word *words) {
    if (source.is_constant) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = load_constant(VEC, source);
    } else if (is_repeated(source)) {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = load_repeated(VEC, address_at(source, step + n));
    } else {
        #pragma unroll
        for (int n = 0; n < count; n++) words[n] = load_shifted(address_at(source, step + n));
    }
}

INLINE void move_words(const Call *call, Target target, const Source *sources, int step, int count) {
    Word words[OPERANDS][BATCH];
    #pragma unroll
    for (int operand = 0; operand < OPERANDS; operand++) load_words(sources[operand], step, count, words[operand]);
    #pragma unroll
    for (int n = 0; n < count; n++)
        store_bytes(VEC, target_at(target, step + n),
                    result_of(call, VEC, sources[0].table, words[0][n], words[OPERANDS - 1][n]));
}

INLINE void move_units(const Call *call, Target target, const Source *sources, int step, int length) {
    Word units[OPERANDS][SEAM_BATCH];
    #pragma unroll
    for (int n = 0; n < SEAM_BATCH; n++) {
        #pragma unroll
        for (int operand = 0; operand < OPERANDS; operand++)
            units[operand][n] = step + n < length ? load_unit(sources[operand], step + n) : (Word)0;
    }
    #pragma unroll
    for (int n = 0; n < SEAM_BATCH; n++)
        if (step + n < length)
            store_bytes(UNIT, target_at(target, step + n),
                        result_of(call, UNIT, sources[0].table, units[0][n], units[OPERANDS - 1][n]));
}

// Locates one lane in every operand. Returns the length of its column.
INLINE int locate_lane(const Grid *grid, const Call *call, Target target, int lane, Index wanted, Source *sources) {
    Point point = lane_point(grid, target, lane);
    #pragma unroll
    for (int operand = 0; operand < OPERANDS; operand++) sources[operand] = locate(grid, call, operand, point);
    return column_length(grid, target, sources[0].room, wanted);
}

// Moves words until one is a seam. Returns how many steps are left.
INLINE Index move_straight(const Grid *grid, const Call *call, __global uchar *out, Index word) {
    for (Index left = grid->steps; left > 0 && word < grid->words;) {
        Target target = target_of(grid, call, out, word);
        Source sources[OPERANDS];
        int length = locate_lane(grid, call, target, 0, left, sources), step = 0;
        fetch_edges(grid, target, length);
        if (!is_whole(target) || !is_straight(sources[0]) || !is_straight(sources[OPERANDS - 1])) return left;
        // A step along the innermost axis uses up the run.
        if (grid->step_axis == 0) length = steps_within(grid, max(sources[0].run, (Index)REACH) - REACH + 1, length);
        #pragma unroll 1
        for (; step + BATCH <= length; step += BATCH) move_words(call, target, sources, step, BATCH);
        #pragma unroll 1
        for (; step < length; step++) move_words(call, target, sources, step, 1);
        left -= length;
        word += length * grid->team.value;
    }
    return 0;
}

INLINE void move_seam(const Grid *grid, const Call *call, __global uchar *out, Index word, int lane, Index left) {
    while (left > 0 && word < grid->words) {
        Target target = target_of(grid, call, out, word);
        Source sources[OPERANDS];
        int length = locate_lane(grid, call, target, lane, left, sources);
        target.to += lane * UNIT;
        if (lane >= target.low && lane < target.high) {
            #pragma unroll 1
            for (int step = 0; step < length; step += SEAM_BATCH) move_units(call, target, sources, step, length);
        }
        left -= length;
        word += length * grid->team.value;
    }
}

// `scratch` holds the number of seams, and then each one's work-item and steps left.
INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    __local uint *seams = (__local uint *)scratch;
    uint member = get_local_id(0);
    if (member == 0) seams[0] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint left = move_straight(grid, call, out, first_word(grid, get_global_id(0)));
    if (left) seams[1 + atomic_inc(seams)] = member << 16 | left;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint task = member; task < seams[0] * LANES; task += get_local_size(0)) {
        uint seam = seams[1 + task / LANES], steps = seam & 0xffff;
        Index word = first_word(grid, get_global_id(0) - member + (seam >> 16));
        move_seam(grid, call, out, word + (grid->steps - steps) * grid->team.value, task % LANES, steps);
    }
}
