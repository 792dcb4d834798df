// Joins up to SLOTS inputs along any axis, with optional requantization.

#include "segments.h"

// Lists EACH(name) for every slot.
#define SLOTS_1(EACH, name) EACH(name)
#define SLOTS_2(EACH, name) SLOTS_1(EACH, name##0), SLOTS_1(EACH, name##1)
#define SLOTS_4(EACH, name) SLOTS_2(EACH, name##0), SLOTS_2(EACH, name##1)
#define SLOTS_8(EACH, name) SLOTS_4(EACH, name##0), SLOTS_4(EACH, name##1)
#define SLOTS_16(EACH, name) SLOTS_8(EACH, name##0), SLOTS_8(EACH, name##1)
#define SLOTS_OF(count, EACH) SLOTS_##count(EACH, in)
#define EVERY_SLOT(count, EACH) SLOTS_OF(count, EACH)
#define AS_PARAMETER(name) __global const uchar *name
#define AS_VALUE(name) name

__kernel void concatenate(const Grid grid, const Segments joined, __local uint4 *scratch, __global uchar *out,
                          EVERY_SLOT(SLOTS, AS_PARAMETER)) {
    __local uchar tables[TABLE_BYTES];
    Call call = {&joined, {EVERY_SLOT(SLOTS, AS_VALUE)}};
    fill_tables(&call, tables);
    walk(&grid, &call, out, scratch);
}
