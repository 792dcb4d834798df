// The layout for GPUs when long runs are misaligned. A word that lies within one run is cut from aligned loads.
// The other words are seams, which the work-group collects and then moves together, a lane for each work-item.
// It takes one operand.

// Units that a word needs from its run. The last aligned load must end within it, since the buffer may end there.
#define REACH (LANES + (LOAD - 1) / UNIT)

INLINE bool is_straight(Source source) {
    return source.is_constant ? source.run >= LANES : source.stride == UNIT && source.run >= REACH;
}

INLINE Word load_shifted(__global const uchar *from) {
    uint shift = (size_t)from % LOAD;
    __global const uint2 *aligned = (__global const uint2 *)(from - shift);
    uint2 a = aligned[0], b = aligned[1], c = shift ? aligned[2] : (uint2)0;
    Word low = shift < 4 ? (Word)(a, b) : (Word)(a.y, b, c.x);
    Word high = (Word)(low.yzw, shift < 4 ? c.x : c.y);
    return convert_uint4(upsample(high, low) >> shift % 4 * 8);
}

INLINE void move_units(const Call *call, Target target, Source source, int step, int length) {
    Word units[BATCH];
    #pragma unroll
    for (int n = 0; n < BATCH; n++)
        units[n] = source.is_constant || step + n >= length ? load_constant(UNIT, source.value)
                                                            : load_bytes(UNIT, address_at(source, step + n));
    #pragma unroll
    for (int n = 0; n < BATCH; n++)
        if (step + n < length)
            store_bytes(UNIT, target_at(target, step + n), result_of(call, UNIT, source.table, units[n], 0));
}

// Moves words until one is a seam. Returns how many steps are left.
INLINE Index move_straight(const Grid *grid, const Call *call, __global uchar *out, Index word) {
    for (Index left = grid->steps; left > 0 && word < grid->words;) {
        Target target = target_of(grid, call, out, word);
        Point point = lane_point(grid, target, 0);
        Source source = locate(grid, call, 0, &point);
        int length = column_length(grid, target, source.room, left);
        fetch_edges(grid, target, length);
        if (!source.is_constant) fetch_steps(source.from, source.pitch, 1, length, 2);
        if (!is_whole(target) || !is_straight(source)) return left;
        // A step along the innermost axis uses up the run.
        if (grid->step_axis == 0) length = steps_within(grid, max(source.run, (Index)REACH) - REACH + 1, length);
        #pragma unroll 1
        for (int step = 0; step < length; step++) {
            Word loaded =
                source.is_constant ? load_constant(VEC, source.value) : load_shifted(address_at(source, step));
            store_bytes(VEC, target_at(target, step), result_of(call, VEC, source.table, loaded, 0));
        }
        left -= length;
        word += length * grid->team.value;
    }
    return 0;
}

INLINE void move_seam(const Grid *grid, const Call *call, __global uchar *out, Index word, int lane, Index left) {
    while (left > 0 && word < grid->words) {
        Target target = target_of(grid, call, out, word);
        Point point = lane_point(grid, target, lane);
        Source source = locate(grid, call, 0, &point);
        int length = column_length(grid, target, source.room, left);
        target.to += lane * UNIT;
        if (lane >= target.low && lane < target.high) {
            #pragma unroll 1
            for (int step = 0; step < length; step += BATCH) move_units(call, target, source, step, length);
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
