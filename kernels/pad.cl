// Surrounds an array with a constant or with copies of its edges, on any axes.

#include "grid.h"

typedef struct {
    Index first, last;  // the coordinates that the input covers
} Interior;

typedef struct {
    Placement array;  // as if the input spanned the whole grid
    Interior interior[AXES];
    Index enter, leave;  // where a pass along the step axis does so, in units
    Index replicate;
    Pattern pattern;
} Padding;

typedef struct {
    const Padding *padding;
    __global const uchar *buffer;
} Call;

INLINE Source locate(const Grid *grid, const Call *call, int operand, const Point *point) {
    const Padding *padding = call->padding;
    Point nearest;
    nearest.number = point->number;
    bool outside = false;
    #pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        nearest.at[axis] = min(max(point->at[axis], padding->interior[axis].first), padding->interior[axis].last);
        outside |= nearest.at[axis] != point->at[axis];
    }
    Source source = source_at(grid, call->buffer, &padding->array, &nearest);
    source.is_constant = outside && !padding->replicate;
    source.value = pattern_from(padding->pattern, point->number * UNIT);

    Index along = modulo(point->number, grid->sweep);
    if (along < padding->leave) source.room = (along < padding->enter ? padding->enter : padding->leave) - along;
    if (along < padding->enter || along >= padding->leave) source.pitch = 0;

    Interior row = padding->interior[0];
    Index column = point->at[0];
    source.run = (column < row.first ? row.first : column <= row.last ? row.last + 1 : grid->extents[0].value) - column;
    if (nearest.at[0] != column) source.stride = 0;
    return source;
}

#include "walk.h"

__kernel void pad(const Grid grid, const Padding padding, __local uint4 *scratch, __global uchar *out,
                  __global const uchar *in) {
    Call call = {&padding, in};
    walk(&grid, &call, out, scratch);
}
