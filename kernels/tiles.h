// The layout for GPUs that joins dense inputs with narrow rows. Gathering those from global memory
// is bound by the number of loads in flight. So a work-group first copies whole rows of each input to local memory,
// 16 bytes at a time, and gathers its words from there.
//
// The grid has two axes, all arrays are aligned to 16 bytes, and a tile's rows are a multiple of 16. In local
// memory each input has a block of its own, with a gap that spreads the blocks over the banks.

#define PIECE 16

typedef __global const uchar *Address;

// The aliasing rules let a unit be read only from a vector of its own type.
#if UNIT == 2
typedef ushort8 Piece;
#define AS_PIECE as_ushort8
#else
typedef uint4 Piece;
#define AS_PIECE as_uint4
#endif

// The start of the scratch memory. The blocks follow it.
typedef struct {
    Address firsts[SLOTS];   // each input's first row in the tile
    uint starts[SLOTS + 1];  // in a row, in bytes
} Directory;

typedef struct {
    const Segment *segments;
    __local Directory *directory;
    __local uchar *blocks;
    uint rows;  // that exist, which in the last tile may be fewer than `full_rows`
    uint full_rows;
    uint row_bytes;
} Tile;

typedef struct {
    uint slot;
    uint start, width;  // in a row, in bytes
    uint block;
} Part;

INLINE void list_inputs(const Call *call, __local Directory *directory, Index first_row) {
    uint start = 0;
    directory->starts[0] = 0;
    #pragma unroll
    for (int slot = 0; slot < SLOTS; slot++) {
        const Segment *segment = &call->joined->segments[slot];
        directory->firsts[slot] =
            call->buffers[slot] + (Index)(segment->array.start + start + first_row * segment->array.strides[1]);
        directory->starts[slot + 1] = start = segment->end * UNIT;
    }
}

INLINE Part part_at(Tile tile, uint byte) {
    Part part;
    part.slot = 0;
    // A search in the directory would be shorter, but local memory is the bottleneck.
    #pragma unroll
    for (int slot = 1; slot < SLOTS; slot++) part.slot += byte / UNIT >= tile.segments[slot - 1].end;
    part.start = tile.directory->starts[part.slot];
    part.width = tile.directory->starts[part.slot + 1] - part.start;
    part.block = part.start * tile.full_rows + part.slot * PIECE;
    return part;
}

INLINE void stage(const Grid *grid, const Call *call, Tile tile) {
    uint bytes = tile.full_rows * tile.row_bytes, stride = get_local_size(0) * PIECE;
    for (uint first = get_local_id(0) * PIECE; first < bytes; first += BATCH * stride) {
        Word pieces[BATCH];
        int slots[BATCH];
        #pragma unroll
        for (int n = 0; n < BATCH; n++) {
            uint at = first + n * stride;
            slots[n] = -1;
            if (at >= bytes) continue;
            Part part = part_at(tile, divide(at, grid->tile_rows));
            uint within = at - part.start * tile.full_rows, present = tile.rows * part.width;
            Address from = tile.directory->firsts[part.slot];
            if (within + PIECE <= present) {
                pieces[n] = load_bytes(PIECE, from + within);
                slots[n] = part.slot;
            } else {
                #pragma unroll 1
                for (; within < present; within++)
                    tile.blocks[part.block + within] =
                        result_of(call, 1, part.slot * 256, load_bytes(1, from + within), 0).x;
            }
        }
        #pragma unroll
        for (int n = 0; n < BATCH; n++)
            if (slots[n] >= 0)
                *(__local Piece *)(tile.blocks + first + n * stride + slots[n] * PIECE) =
                    AS_PIECE(result_of(call, PIECE, slots[n] * 256, pieces[n], 0));
    }
}

INLINE Word load_staged(__local const uchar *from) {
    return (Word)(UNIT == 1 ? *from : UNIT == 2 ? *(__local const ushort *)from : *(__local const uint *)from, 0, 0, 0);
}

// Writes one word of each step of the tile.
INLINE void gather_column(const Grid *grid, Tile tile, __global uchar *to, uint word) {
    uint places[LANES], pitches[LANES];
    #pragma unroll
    for (int lane = 0; lane < LANES; lane++) {
        Index row = divide(word * LANES + lane, grid->extents[0]);
        uint byte = word * VEC + lane * UNIT - row * tile.row_bytes;
        Part part = part_at(tile, byte);
        places[lane] = part.block + row * part.width + byte - part.start;
        pitches[lane] = grid->step_rows * part.width;
    }
    uint at = word * VEC, bytes = tile.rows * tile.row_bytes, pitch = grid->out.pitch;
    #pragma unroll 4
    for (; at + VEC <= bytes; at += pitch) {
        Word gathered = 0;
        #pragma unroll
        for (int lane = 0; lane < LANES; lane++) {
            gathered |= moved_to(lane * UNIT, load_staged(tile.blocks + places[lane]));
            places[lane] += pitches[lane];
        }
        store_bytes(VEC, to + at, gathered);
    }
    #pragma unroll
    for (int lane = 0; lane < LANES - 1; lane++)
        if (at + lane * UNIT < bytes) store_bytes(UNIT, to + at + lane * UNIT, load_staged(tile.blocks + places[lane]));
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    Index first_row = get_group_id(0) * grid->tile_rows.value;
    Tile tile;
    tile.segments = call->joined->segments;
    tile.directory = (__local Directory *)scratch;
    tile.blocks = (__local uchar *)(scratch + (sizeof(Directory) + PIECE - 1) / PIECE);
    tile.rows = min(grid->tile_rows.value, grid->rows - first_row);
    tile.full_rows = grid->tile_rows.value;
    tile.row_bytes = grid->extents[0].value * UNIT;
    if (get_local_id(0) == 0) list_inputs(call, tile.directory, first_row);
    barrier(CLK_LOCAL_MEM_FENCE);
    stage(grid, call, tile);
    barrier(CLK_LOCAL_MEM_FENCE);
    __global uchar *to = out + grid->out.start + first_row * grid->out.strides[1];
    for (uint word = get_local_id(0); word < grid->team.value; word += get_local_size(0))
        gather_column(grid, tile, to, word);
}
