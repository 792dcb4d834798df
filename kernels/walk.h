// Defines walk(grid, call, out, scratch) in the chosen layout. Include it after defining Call and locate().
//
// An operator with two operands also defines OPERANDS and COMBINE. One whose output is not a plain strided array
// defines OUTPUT_OFFSET.

#ifndef OPERANDS
#define OPERANDS 1
#endif
#ifndef OUTPUT_OFFSET
#define OUTPUT_OFFSET(grid, call, point) offset_of(&(grid)->out, point)
#endif

#if LAYOUT == ROWS
#include "rows.h"
#else
#include "words.h"
#if LAYOUT == TILES
#include "tiles.h"
#else
#include "targets.h"
#if LAYOUT == SHIFTS
#include "shifts.h"
#else
#include "columns.h"
#endif
#endif
#endif
