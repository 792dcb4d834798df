// The layout for GPUs when operand 0 has one row for each plane of a dense output, and operand 1 is broadcast too.
// Gathering that row again for every word would take longer than the stores. So a work-group turns the rows of its
// tile into Flags once, computes the tile's answer as Flags in local memory, and then writes it out.
//
// Operand 1 either has one byte for each row, or runs evenly through the plane.

#define FLAG_LANES 32  // the lanes of one Flags
#define REACH (FLAG_LANES + LOAD)

typedef struct {
    Offset first;   // the number that lane 0 has, or would have
    int low, high;  // the lanes that belong to the output
    Index first_plane;
    Flags last;           // the bytes of operand 1 that no aligned load may take
    __local Flags *rows;  // for each plane, its row again and again
    __local Flags *answer;
} Tile;

INLINE void stage_rows(const Grid *grid, const Call *call, Tile tile) {
    const Placement *array = &call->operands[0].array;
    uint planes = divide(tile.first + tile.high - 1, grid->sweep) - tile.first_plane + 1;
    for (uint entry = get_local_id(0); entry < planes * grid->entries.value; entry += get_local_size(0)) {
        Index plane = tile.first_plane + divide(entry, grid->entries);
        Index row = offset_of_unit(grid, array, plane * grid->sweep.value);
        Index column = modulo(modulo(entry, grid->entries) * FLAG_LANES, grid->extents[0]);
        Flags flags = 0;
        #pragma unroll 16
        for (int lane = 0; lane < FLAG_LANES; lane++) {
            if (call->buffers[0][(Index)(row + column * array->strides[0])]) flags |= 1u << lane;
            if (++column == grid->extents[0].value) column = 0;
        }
        tile.rows[entry] = flags;
    }
}

INLINE Flags load_last(const Call *call) {
    Index end = call->operands[1].run.end;
    Flags flags = 0;
    #pragma unroll 1
    for (Index at = end; at % LOAD; at--) flags = flags << 1 | (call->buffers[1][at - 1] != 0);
    return flags;
}

// At least `lanes` lanes of operand 1, which are in one plane.
INLINE Flags load_other(const Grid *grid, const Call *call, Tile tile, const Point *point, uint lanes) {
    const Operand *operand = &call->operands[1];
    Index at = offset_of(&operand->array, point);
    if (operand->run.end) {
        Index from = min(at, operand->run.end - REACH) / LOAD * LOAD;
        return (load_flags(call->buffers[1] + from, REACH) | (ulong)tile.last << REACH) >> (at - from);
    }
    bool by_rows = operand->array.strides[0] == 0;
    uint width = by_rows ? grid->extents[0].value : 1, end = by_rows ? width - point->at[0] : 1;
    Flags flags = call->buffers[1][at] ? UINT_MAX : 0;
    #pragma unroll 1
    for (; end < lanes; end += width) {
        at += operand->run.stride;
        flags = bitselect(flags, call->buffers[1][at] ? UINT_MAX : 0, UINT_MAX << end);
    }
    return flags;
}

INLINE Flags combine_lanes(const Grid *grid, const Call *call, Tile tile, int start) {
    Flags flags = 0;
    #pragma unroll 1
    for (int lane = max(start, tile.low), end = min(start + FLAG_LANES, tile.high), lanes; lane < end; lane += lanes) {
        Point point = point_of(grid, tile.first + lane);
        Index plane = AXES == 3 ? point.at[2] : divide(point.number, grid->sweep);
        lanes = min((plane + 1) * grid->sweep.value - point.number, (Index)(end - lane));
        uint entry = (plane - tile.first_plane) * grid->entries.value + point.at[0] / FLAG_LANES;
        __local Flags *row = tile.rows + entry;
        Flags repeated = upsample(row[1], row[0]) >> point.at[0] % FLAG_LANES;
        Flags other = load_other(grid, call, tile, &point, lanes);
        flags |= (MAJORITY(repeated, other, call->either) & lowest_flags(lanes)) << (lane - start);
    }
    return flags;
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    int member = get_local_id(0), members = get_local_size(0), lanes = grid->tile;
    Tile tile;
    tile.first = get_group_id(0) * grid->tile - grid->out.start % FLAG_LANES;
    tile.low = max(-tile.first, (Offset)0);
    tile.high = min((Offset)grid->units - tile.first, (Offset)lanes);
    tile.first_plane = divide(tile.first + tile.low, grid->sweep);
    tile.answer = (__local Flags *)scratch;
    tile.rows = tile.answer + lanes / FLAG_LANES;
    // Operand 1 is on its way while the rows are staged.
    int spread = clamp(member * (lanes / members), tile.low, tile.high - 1);
    fetch(call->buffers[1] + offset_of_unit(grid, &call->operands[1].array, tile.first + spread));
    tile.last = load_last(call);
    stage_rows(grid, call, tile);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint start = member * FLAG_LANES; start < tile.high; start += members * FLAG_LANES)
        tile.answer[start / FLAG_LANES] = combine_lanes(grid, call, tile, start);
    barrier(CLK_LOCAL_MEM_FENCE);
    __global uchar *to = out + (Index)(grid->out.start + tile.first);
    uint whole_from = (tile.low + VEC - 1) / VEC, whole_to = tile.high / VEC;
    #pragma unroll 4
    for (uint word = whole_from + member; word < whole_to; word += members)
        store_bytes(VEC, to + word * VEC, word_of(tile.answer[word / 2] >> word % 2 * VEC));
    // The ragged ends of the output.
    for (int end = member; end < 2 * VEC; end += members) {
        int lane = end < VEC ? whole_from * VEC - VEC + end : max(whole_to, whole_from) * VEC - VEC + end;
        if (lane >= tile.low && lane < tile.high) to[lane] = tile.answer[lane / FLAG_LANES] >> lane % FLAG_LANES & 1;
    }
}
