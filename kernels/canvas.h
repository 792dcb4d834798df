// The layout for GPUs when operand 0 has one row for each plane of a dense output, and operand 1 is broadcast too.
// Gathering that row again for every word would take longer than the stores. So a work-group turns the rows of its
// tile into Flags once, paints the tile's answer as Flags in local memory, and then writes it out.
//
// Operand 1 either has one byte for each row, or runs evenly through the plane.

#define BRUSH 32  // the lanes of one Flags
#define REACH (BRUSH + LOAD)

typedef struct {
    Offset first;   // the number that lane 0 has, or would have
    int low, high;  // the lanes that belong to the output
    Index first_plane;
    Flags last;           // the bytes of operand 1 that no aligned load may take
    __local Flags *rows;  // for each plane, its row again and again
    __local Flags *canvas;
} Tile;

INLINE void stage_rows(const Grid *grid, const Call *call, Tile tile) {
    const Placement *array = &call->operands[0].array;
    uint planes = divide(tile.first + tile.high - 1, grid->sweep) - tile.first_plane + 1;
    for (uint entry = get_local_id(0); entry < planes * grid->entries.value; entry += get_local_size(0)) {
        Index plane = tile.first_plane + divide(entry, grid->entries);
        Index row = offset_of(array, point_of(grid, plane * grid->sweep.value));
        Index column = modulo(modulo(entry, grid->entries) * BRUSH, grid->extents[0]);
        Flags flags = 0;
        #pragma unroll 16
        for (int lane = 0; lane < BRUSH; lane++) {
            if (call->buffers[0][(Index)(row + column * array->strides[0])]) flags |= 1u << lane;
            if (++column == grid->extents[0].value) column = 0;
        }
        tile.rows[entry] = flags;
    }
}

INLINE Flags load_last(const Call *call) {
    Index end = call->operands[1].stretch.end;
    Flags flags = 0;
    #pragma unroll 1
    for (Index at = end; at % LOAD; at--) flags = flags << 1 | (call->buffers[1][at - 1] != 0);
    return flags;
}

// At least `lanes` lanes of operand 1, which are in one plane.
INLINE Flags load_other(const Grid *grid, const Call *call, Tile tile, Point point, uint lanes) {
    const Operand *operand = &call->operands[1];
    Index at = offset_of(&operand->array, point);
    if (operand->stretch.end) {
        Index from = min(at, operand->stretch.end - REACH) / LOAD * LOAD;
        return (load_flags(call->buffers[1] + from, REACH) | (ulong)tile.last << REACH) >> (at - from);
    }
    bool by_rows = operand->array.strides[0] == 0;
    uint width = by_rows ? grid->extents[0].value : 1, end = by_rows ? width - point.at[0] : 1;
    Flags flags = call->buffers[1][at] ? UINT_MAX : 0;
    #pragma unroll 1
    for (; end < lanes; end += width) {
        at += operand->stretch.stride;
        flags = bitselect(flags, call->buffers[1][at] ? UINT_MAX : 0, UINT_MAX << end);
    }
    return flags;
}

INLINE Flags paint(const Grid *grid, const Call *call, Tile tile, int start) {
    Flags flags = 0;
    #pragma unroll 1
    for (int lane = max(start, tile.low), end = min(start + BRUSH, tile.high), lanes; lane < end; lane += lanes) {
        Point point = point_of(grid, tile.first + lane);
        Index plane = AXES == 3 ? point.at[2] : divide(point.number, grid->sweep);
        lanes = min((plane + 1) * grid->sweep.value - point.number, (Index)(end - lane));
        __local Flags *row = tile.rows + (uint)((plane - tile.first_plane) * grid->entries.value + point.at[0] / BRUSH);
        Flags repeated = upsample(row[1], row[0]) >> point.at[0] % BRUSH;
        Flags other = load_other(grid, call, tile, point, lanes);
        flags |= (MAJORITY(repeated, other, call->either) & lowest_flags(lanes)) << (lane - start);
    }
    return flags;
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    int member = get_local_id(0), members = get_local_size(0), lanes = grid->tile;
    Tile tile;
    tile.first = get_group_id(0) * grid->tile - grid->out.start % BRUSH;
    tile.low = max(-tile.first, (Offset)0);
    tile.high = min((Offset)grid->units - tile.first, (Offset)lanes);
    tile.first_plane = divide(tile.first + tile.low, grid->sweep);
    tile.canvas = (__local Flags *)scratch;
    tile.rows = tile.canvas + lanes / BRUSH;
    // Operand 1 is on its way while the rows are staged.
    int spread = clamp(member * (lanes / members), tile.low, tile.high - 1);
    fetch(call->buffers[1] + offset_of(&call->operands[1].array, point_of(grid, tile.first + spread)));
    tile.last = load_last(call);
    stage_rows(grid, call, tile);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint start = member * BRUSH; start < tile.high; start += members * BRUSH)
        tile.canvas[start / BRUSH] = paint(grid, call, tile, start);
    barrier(CLK_LOCAL_MEM_FENCE);
    __global uchar *to = out + (Index)(grid->out.start + tile.first);
    uint whole_from = (tile.low + VEC - 1) / VEC, whole_to = tile.high / VEC;
    #pragma unroll 4
    for (uint word = whole_from + member; word < whole_to; word += members)
        store_bytes(VEC, to + word * VEC, word_of(((__local ushort *)tile.canvas)[word]));
    // The ragged ends of the output.
    for (int end = member; end < 2 * VEC; end += members) {
        int lane = end < VEC ? whole_from * VEC - VEC + end : max(whole_to, whole_from) * VEC - VEC + end;
        if (lane >= tile.low && lane < tile.high) to[lane] = tile.canvas[lane / BRUSH] >> lane % BRUSH & 1;
    }
}
