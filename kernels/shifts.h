// The layout for GPUs when long runs are misaligned. A word that lies within one run is cut from aligned loads.
// The other words are seams, which the work-group collects and then moves together, a lane for each work-item.

#define LOAD SHIFTS
#define PARTS (LOAD / 4)
#define SEAM_BATCH 8

typedef BYTES(LOAD) Load;

typedef union {
    Load loads[VEC / LOAD + 1];
    uint parts[(VEC + LOAD) / 4];
} Window;

INLINE bool is_repeated(Source source) { return OPERANDS == 2 && source.stride == 0; }

// The last aligned load must end within the run, since the buffer may end there.
INLINE bool is_straight(Source source) {
    if (source.is_constant || is_repeated(source)) return source.run >= LANES;
    return source.stride == UNIT && source.run >= LANES + (LOAD - 1) / UNIT;
}

INLINE Pack load_shifted(__global const uchar *from) {
    uint shift = (size_t)from % LOAD;
    __global const Load *aligned = (__global const Load *)(from - shift);
    Window window;
    #pragma unroll
    for (int n = 0; n < VEC / LOAD; n++) window.loads[n] = aligned[n];
    window.loads[VEC / LOAD] = shift ? aligned[VEC / LOAD] : (Load)0;
    #pragma unroll
    for (int parts = PARTS / 2; parts > 0; parts /= 2) {
        #pragma unroll
        for (int n = 0; n < VEC / 4 + parts; n++) window.parts[n] = shift & parts * 4 ? window.parts[n + parts] : window.parts[n];
    }
    #pragma unroll
    for (int n = 0; n < VEC / 4; n++) window.parts[n] = upsample(window.parts[n + 1], window.parts[n]) >> shift % 4 * 8;
    Pack pack;
    pack.whole = vload4(0, window.parts);
    return pack;
}

INLINE void load_words(Source source, int step, int count, Pack *packs) {
    __global const uchar *from = source.from + (long)step * source.pitch;
    if (source.is_constant) {
        #pragma unroll
        for (int n = 0; n < count; n++) packs[n].whole = as_uint4((ulong2)(source.value));
    } else if (is_repeated(source)) {
        #pragma unroll
        for (int n = 0; n < count; n++) packs[n].whole = (Word)(from[(long)n * source.pitch] * 0x01010101u);
    } else {
        #pragma unroll
        for (int n = 0; n < count; n++) packs[n] = load_shifted(from + (long)n * source.pitch);
    }
}

INLINE void move_words(const Grid *grid, const Call *call, __global uchar *to, const Source *sources, int step, int count) {
    Pack packs[OPERANDS][BATCH];
    #pragma unroll
    for (int operand = 0; operand < OPERANDS; operand++) load_words(sources[operand], step, count, packs[operand]);
    #pragma unroll
    for (int n = 0; n < count; n++) {
        Pack pack = packs[0][n];
#if OPERANDS == 2
        pack.whole = COMBINE(call, pack.whole, packs[1][n].whole);
#elif REQUANTIZE
        #pragma unroll
        for (int byte = 0; byte < VEC; byte++) pack.bytes[byte] = call->tables[sources[0].table + pack.bytes[byte]];
#endif
        *(__global Word *)(to + (long)(step + n) * (Offset)grid->out.pitch) = pack.whole;
    }
}

INLINE void move_units(const Grid *grid, const Call *call, __global uchar *to, const Source *sources, int step, int length) {
    Unit units[SEAM_BATCH][OPERANDS];
    #pragma unroll
    for (int n = 0; n < SEAM_BATCH; n++) {
        #pragma unroll
        for (int operand = 0; operand < OPERANDS; operand++)
            units[n][operand] = step + n < length ? load_unit(sources[operand], step + n) : (Unit)0;
    }
    #pragma unroll
    for (int n = 0; n < SEAM_BATCH; n++) {
        Unit unit = units[n][0];
#if OPERANDS == 2
        unit = COMBINE(call, unit, units[n][1]);
#elif REQUANTIZE
        unit = call->tables[sources[0].table + unit];
#endif
        if (step + n < length) *(__global Unit *)(to + (long)(step + n) * (Offset)grid->out.pitch) = unit;
    }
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
        if (!is_whole(target) || !is_straight(sources[0]) || !is_straight(sources[OPERANDS - 1])) return left;
        // A step along the innermost axis uses up the run.
        if (grid->step_axis == 0) length = steps_within(grid, max(sources[0].run, (Index)(LANES + LOAD / UNIT)) - LANES - (LOAD - 1) / UNIT, length);
        #pragma unroll 1
        for (; step + BATCH <= length; step += BATCH) move_words(grid, call, target.to, sources, step, BATCH);
        #pragma unroll 1
        for (; step < length; step++) move_words(grid, call, target.to, sources, step, 1);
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
        if (lane >= target.low && lane < target.high) {
            #pragma unroll 1
            for (int step = 0; step < length; step += SEAM_BATCH)
                move_units(grid, call, target.to + lane * UNIT, sources, step, length);
        }
        left -= length;
        word += length * grid->team.value;
    }
}

// `scratch` holds the number of seams, and then each one's work-item and steps left.
INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint *scratch) {
    uint member = get_local_id(0);
    if (member == 0) scratch[0] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    uint left = move_straight(grid, call, out, first_word(grid, get_global_id(0)));
    if (left) scratch[1 + atomic_inc(scratch)] = member << 16 | left;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint task = member; task < scratch[0] * LANES; task += get_local_size(0)) {
        uint seam = scratch[1 + task / LANES], steps = seam & 0xffff;
        Index word = first_word(grid, get_global_id(0) - member + (seam >> 16));
        move_seam(grid, call, out, word + (grid->steps - steps) * grid->team.value, task % LANES, steps);
    }
}
