// The layout for CPUs. A work-item owns a tile of rows, which it takes in bands. It locates each run of a band's
// first row, and moves that run of every row.

#include "runs.h"

#if OPERANDS == 2
#define COMBINED(size, row, at) \
    COMBINE(call, LOOSE(size, a.from + row * a.pitch + at), LOOSE(size, b.from + row * b.pitch + at))
#define COMBINED_REPEATED(size, row, at) \
    COMBINE(call, LOOSE(size, a.from + row * a.pitch + at), repeated(b.from + row * b.pitch, 1))
#define COMBINE_PART(size, row, at) LOOSE(size, block.to + row * block.pitch + at) = COMBINED(size, row, at)
#define COMBINE_REPEATED_PART(size, row, at) \
    LOOSE(size, block.to + row * block.pitch + at) = COMBINED_REPEATED(size, row, at)

// Moves may overlap even in place, since combining an operand twice changes nothing.
INLINE void combine_block(const Call *call, Block block, Source a, Source b) {
    if (a.stride != 1) {
        Source other = a;
        a = b;
        b = other;
    }
    if (block.stride == 1 && a.stride == 1 && b.stride == 1) {
        COVER_BLOCK(COMBINE_PART, COMBINED, block, block.run)
    } else if (block.stride == 1 && a.stride == 1 && b.stride == 0) {
        COVER_BLOCK(COMBINE_REPEATED_PART, COMBINED_REPEATED, block, block.run)
    } else {
        for (long row = 0; row < block.rows; row++)
            for (long at = 0; at < block.run; at++)
                block.to[row * block.pitch + at * block.stride] =
                    COMBINE(call, a.from[row * a.pitch + at * a.stride], b.from[row * b.pitch + at * b.stride]);
    }
}
#elif REQUANTIZE
INLINE void requantize_block(Block block, Source source, __local const uchar *table) {
    for (long row = 0; row < block.rows; row++) {
        __global uchar *to = block.to + row * block.pitch;
        __global const uchar *from = source.from + row * source.pitch;
        for (long at = 0; at < block.run; at++) to[at * block.stride] = table[from[at * source.stride]];
    }
}
#endif

INLINE void move_band(const Grid *grid, const Call *call, __global uchar *out, Index first_row, Index end_row,
                      Index column) {
    Index end_column = min(column + grid->columns, grid->step.value);
    Block block;
    block.pitch = (Offset)grid->out.pitch;
    block.stride = (Offset)grid->out.strides[0];
    block.unit = grid->unit;
    block.streams = grid->streams;
    for (; column < end_column; column += block.run) {
        for (Index row = first_row; row < end_row; row += block.rows) {
            Point point = point_of(grid, row * grid->step.value + column);
            Source source = locate(grid, call, 0, &point);
            block.to = out + OUTPUT_OFFSET(grid, call, &point);
            block.run = min(source.run, end_column - column);
            block.rows = steps_within(grid, source.room, end_row - row);
#if OPERANDS == 2
            combine_block(call, block, source, locate(grid, call, 1, &point));
#elif REQUANTIZE
            requantize_block(block, source, call->tables + source.table);
#else
            move_block(block, source);
#endif
        }
    }
}

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    Index item = get_global_id(0);
    if (item >= grid->items) return;
    Index row = divide(item, grid->team) * grid->steps;
    Index end = min(row + grid->steps, grid->slabs);
    for (; row < end; row += grid->band)
        move_band(grid, call, out, row, min(row + grid->band, end), modulo(item, grid->team) * grid->columns);
}
