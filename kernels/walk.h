// Defines WALK(grid, call, out) in the chosen layout. Include it after defining Call and locate().
//
// An operator with two operands also defines OPERANDS and COMBINE. One whose output is not a plain strided array
// defines OUTPUT_OFFSET.

#ifndef OPERANDS
#define OPERANDS 1
#endif
#ifndef OUTPUT_OFFSET
#define OUTPUT_OFFSET(grid, call, point) offset_of(&(grid)->out, point)
#endif

#define MAX_GROUP 512

#if ROWS
#include "rows.h"
#else
#include "words.h"
#if SHIFTS
#include "shifts.h"
#else
#include "columns.h"
#endif
#endif

// Only a kernel function may declare local memory.
#define WALK(grid, call, out)                           \
    __local uint scratch[SHIFTS ? MAX_GROUP + 1 : 1]; \
    walk(grid, call, out, scratch)
