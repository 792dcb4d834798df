// Defines walk(grid, call, out) in the chosen layout. Include it after defining Call and locate().
//
// An operator with two operands also defines OPERANDS and COMBINE. One whose output is not a plain strided array
// defines OUTPUT_OFFSET.

#ifndef OPERANDS
#define OPERANDS 1
#endif
#ifndef OUTPUT_OFFSET
#define OUTPUT_OFFSET(grid, call, point) offset_of(&(grid)->out, point)
#endif

#if ROWS
#include "rows.h"
#else
#include "columns.h"
#endif
