// Copies between two views, with optional requantization: a concatenation of one input.

#include "segments.h"

__kernel void copy(const Grid grid, const Segments joined, __local uint4 *scratch, __global uchar *out,
                   __global const uchar *in) {
    __local uchar tables[TABLE_BYTES];
    Call call = {&joined, {in}};
    fill_tables(&call, tables);
    walk(&grid, &call, out, scratch);
}
