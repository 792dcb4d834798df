// The layout for GPUs that joins dense inputs with narrow rows of small units. Gathering those from global memory
// is bound by the number of loads in flight. So a work-group first copies whole rows of each input to local memory,
// 16 bytes at a time, and gathers its words from there.
//
// The grid has two axes, all arrays are aligned to 16 bytes, and a tile's rows are a multiple of 16. In local
// memory each input has a block of its own, with a gap that spreads the blocks over the banks.

#define PIECE 16

typedef struct {
    uint start, width;  // in a row, in bytes
    uint block;         // in local memory
    int slot;
    __global const uchar *buffer;
} Part;

typedef struct {
    Index first_row;
    uint rows;  // that exist, which in the last tile may be fewer than grid->tile_rows
    __local uchar *memory;
} Tile;

// The input that has this column. Indexing the segments by slot instead would take a turn for each slot in a warp.
INLINE Part part_at(const Grid *grid, const Call *call, uint column) {
    const Segment *segments = call->joined->segments;
    uint start = 0, end = segments[0].end;
    Part part;
    part.slot = 0;
    part.buffer = call->buffers[0];
    #pragma unroll
    for (int next = 1; next < SLOTS; next++) {
        if (column >= segments[next - 1].end) {
            start = segments[next - 1].end;
            end = segments[next].end;
            part.slot = next;
            part.buffer = call->buffers[next];
        }
    }
    part.start = start * UNIT;
    part.width = (end - start) * UNIT;
    part.block = part.start * (uint)grid->tile_rows.value + part.slot * PIECE;
    return part;
}

INLINE void stage(const Grid *grid, const Call *call, Tile tile) {
    uint bytes = grid->tile_rows.value * grid->extents[0].value * UNIT, stride = get_local_size(0) * PIECE;
    for (uint first = get_local_id(0) * PIECE; first < bytes; first += BATCH * stride) {
        Word pieces[BATCH];
        uint places[BATCH];
        #pragma unroll
        for (int n = 0; n < BATCH; n++) {
            uint at = first + n * stride;
            places[n] = UINT_MAX;
            if (at >= bytes) continue;
            Index column = divide(at, grid->tile_rows) / UNIT;
            Part part = part_at(grid, call, column);
            uint within = at - part.start * (uint)grid->tile_rows.value, present = tile.rows * part.width;
            Index start = call->joined->segments[part.slot].array.start + part.start + tile.first_row * part.width;
            __global const uchar *from = part.buffer + start;
            if (within + PIECE <= present) {
                pieces[n] = load_bytes(PIECE, from + within);
                places[n] = part.block + within;
            } else {
                #pragma unroll 1
                for (; within < present; within++) tile.memory[part.block + within] = from[within];
            }
        }
        #pragma unroll
        for (int n = 0; n < BATCH; n++)
            if (places[n] != UINT_MAX) *(__local uint4 *)(tile.memory + places[n]) = pieces[n];
    }
}

INLINE Word load_staged(const Call *call, __local const uchar *from, uint table) {
    Word unit = (Word)(UNIT == 1 ? *from : *(__local const ushort *)from, 0, 0, 0);
    return result_of(call, UNIT, table, unit, unit);
}

// Writes one word of each step of the tile.
INLINE void gather_column(const Grid *grid, const Call *call, Tile tile, __global uchar *to, uint word) {
    uint places[LANES], pitches[LANES], tables[LANES];
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Point point = point_of(grid, word * LANES + lane);
        Part part = part_at(grid, call, point.at[0]);
        places[lane] = part.block + point.at[1] * part.width + point.at[0] * UNIT - part.start;
        pitches[lane] = grid->step_rows * part.width;
        tables[lane] = part.slot * 256;
    }
    uint at = word * VEC, bytes = tile.rows * grid->extents[0].value * UNIT, pitch = grid->out.pitch;
    #pragma unroll 4
    for (; at + VEC <= bytes; at += pitch) {
        Word gathered = 0;
        #pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            gathered |= moved_to(lane * UNIT, load_staged(call, tile.memory + places[lane], tables[lane]));
            places[lane] += pitches[lane];
        }
        store_bytes(VEC, to + at, gathered);
    }
    #pragma unroll
    for (int lane = 0; lane < LANES - 1; lane++)
        if (at + lane * UNIT < bytes)
            store_bytes(UNIT, to + at + lane * UNIT, load_staged(call, tile.memory + places[lane], tables[lane]));
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    Tile tile;
    tile.first_row = get_group_id(0) * grid->tile_rows.value;
    tile.rows = min(grid->tile_rows.value, grid->rows - tile.first_row);
    tile.memory = (__local uchar *)scratch;
    stage(grid, call, tile);
    barrier(CLK_LOCAL_MEM_FENCE);
    __global uchar *to = out + grid->out.start + tile.first_row * grid->out.strides[1];
    for (uint word = get_local_id(0); word < grid->team.value; word += get_local_size(0))
        gather_column(grid, call, tile, to, word);
}
