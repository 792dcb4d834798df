// An output made of up to SLOTS inputs side by side along one axis, each with its own quantization.

#include "grid.h"
#include "requantize.h"

typedef struct {
    Index end;        // units from the start of the joined axis to the end of this input
    Placement array;  // as if the input spanned the whole grid
#if REQUANTIZE
    Quantization quantization;
#endif
} Segment;

typedef struct {
    Index axis;
    Divisor sweep;  // units in one pass along the joined axis
#if REQUANTIZE
    Index count;
    Rescaling rescaling;
#endif
    Segment segments[SLOTS];
} Segments;

typedef struct {
    const Segments *joined;
    __global const uchar *buffers[SLOTS];
    __local const uchar *tables;
} Call;

INLINE Source locate(const Grid *grid, const Call *call, int operand, const Point *point) {
    const Segments *joined = call->joined;
    Index along = modulo(point->number, joined->sweep);
    __global const uchar *buffer = call->buffers[0];
    int slot = 0;
    #pragma unroll
    for (int next = 1; next < SLOTS; next++) {
        bool beyond = along >= joined->segments[next - 1].end;
        buffer = beyond ? call->buffers[next] : buffer;
        slot = beyond ? next : slot;
    }
    Source source = source_at(grid, buffer, &joined->segments[slot].array, point);
    if (SLOTS > 1) {
        Index left = joined->segments[slot].end - along;
        if (joined->axis == grid->step_axis) source.room = left;
        if (joined->axis == 0) source.run = left;
    }
    source.table = slot * 256;
    return source;
}

#if REQUANTIZE
INLINE uchar computed_level(const Call *call, uint slot, uchar level) {
    return requantized(level, call->joined->segments[slot].quantization, call->joined->rescaling);
}
#endif

#include "walk.h"

#define TABLE_BYTES (REQUANTIZE ? SLOTS * 256 : 1)

INLINE void fill_tables(Call *call, __local uchar *tables) {
#if REQUANTIZE
    for (uint entry = get_local_id(0); entry < call->joined->count * 256; entry += get_local_size(0))
        tables[entry] = computed_level(call, entry / 256, entry % 256);
    barrier(CLK_LOCAL_MEM_FENCE);
    call->tables = tables;
#endif
}
