// Fills the frame of every plane in place, with a constant or with copies of the nearest inner elements.
//
// The grid's axes are the units of one cell, then the cells of a frame (for ROWS, the rows of a plane), then the
// planes. A cell is one element or, where the geometry allows, several.

#include "grid.h"

typedef struct {
    Divisor width, sides;  // cells in a whole row, and in the two sides of a row
    Index height;
    Index top, left;
    Index inner_height, inner_width;
    Index row_stride, cell_stride;
    Index replicate;
    Pattern pattern;
} Frame;

typedef struct {
    Index row, column;
} Cell;

INLINE Index cell_offset(const Frame *frame, Cell cell) {
    return cell.row * frame->row_stride + cell.column * frame->cell_stride;
}

INLINE Source cell_source(const Grid *grid, const Frame *frame, __global const uchar *image, const Point *point,
                          Cell cell) {
    Source source = source_at(grid, image, &grid->out, point);
    cell.row = min(max(cell.row, frame->top), frame->top + frame->inner_height - 1);
    cell.column = min(max(cell.column, frame->left), frame->left + frame->inner_width - 1);
    source.from = image + (Index)(offset_of(&grid->out, point) + cell_offset(frame, cell));
    source.is_constant = !frame->replicate;
    source.value = pattern_from(frame->pattern, point->at[0] * UNIT);
    return source;
}

#if LAYOUT == ROWS
#include "runs.h"

// Fills rows that are all above, all beside or all below the inner part.
INLINE void fill_band(const Grid *grid, const Frame *frame, __global uchar *image, const Point *point, Index rows,
                      bool beside) {
    Index edges[4] = {0, frame->left, frame->left + frame->inner_width, frame->width.value};
    for (int part = 0; part < 3; part += beside ? 2 : 1) {
        if (edges[part] == edges[part + 1]) continue;
        Cell cell = {point->at[1], edges[part]};
        Block block = {image + (Index)(offset_of(&grid->out, point) + cell_offset(frame, cell)),
                       (Offset)frame->row_stride,
                       (Offset)frame->cell_stride,
                       rows,
                       edges[part + 1] - edges[part],
                       grid->unit,
                       false};
        Source source = cell_source(grid, frame, image, point, cell);
        source.pitch = beside ? frame->row_stride : 0;
        source.stride = part == 1 ? frame->cell_stride : 0;
        move_block(block, source);
    }
}

__kernel void fill_border(const Grid grid, const Frame frame, __local uint4 *scratch, __global uchar *image) {
    Index item = get_global_id(0);
    if (item >= grid.items) return;
    Index end = min((item + 1) * grid.steps, grid.slabs), bottom = frame.top + frame.inner_height;
    for (Index row = item * grid.steps, rows; row < end; row += rows) {
        Point point = point_of(&grid, row);
        Index at = point.at[1];
        rows = min(end - row, (at < frame.top ? frame.top : at < bottom ? bottom : frame.height) - at);
        fill_band(&grid, &frame, image, &point, rows, at >= frame.top && at < bottom);
    }
}
#else
typedef struct {
    const Frame *frame;
    __global const uchar *image;
} Call;

// A frame's cells are numbered in C order, so that the two sides of a row's end share a memory sector.
INLINE Cell cell_of(const Frame *frame, Index number) {
    Index above = frame->top * frame->width.value, beside = frame->inner_height * frame->sides.value;
    Cell cell;
    if (number >= above && number < above + beside) {
        Index side = modulo(number - above, frame->sides);
        cell.row = frame->top + divide(number - above, frame->sides);
        cell.column = side < frame->left ? side : side + frame->inner_width;
    } else {
        if (number >= above) number += frame->inner_height * frame->inner_width;
        cell.row = divide(number, frame->width);
        cell.column = modulo(number, frame->width);
    }
    return cell;
}

INLINE Source locate(const Grid *grid, const Call *call, int operand, const Point *point) {
    return cell_source(grid, call->frame, call->image, point, cell_of(call->frame, point->at[1]));
}

INLINE Index frame_offset(const Grid *grid, const Call *call, const Point *point) {
    return offset_of(&grid->out, point) + cell_offset(call->frame, cell_of(call->frame, point->at[1]));
}

#define OUTPUT_OFFSET frame_offset
#include "walk.h"

__kernel void fill_border(const Grid grid, const Frame frame, __local uint4 *scratch, __global uchar *image) {
    Call call = {&frame, image};
    walk(&grid, &call, image, scratch);
}
#endif
