// Defines walk(grid, call, out, scratch) in the chosen layout. Include it after defining Call and locate().
//
// An operator with two operands also defines OPERANDS and COMBINE, and what bits.h and row_broadcast.h use.
// One whose output is not a plain strided array defines OUTPUT_OFFSET.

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
#if LAYOUT == BITS || LAYOUT == ROW_BROADCAST
#include "flags.h"
#endif
#if LAYOUT == TILES
#include "tiles.h"
#elif LAYOUT == ROW_BROADCAST
#include "row_broadcast.h"
#else
#include "targets.h"
#if LAYOUT == SHIFTS
#include "shifts.h"
#else
#if LAYOUT == BITS
#include "bits.h"
#else
#include "columns.h"
#endif

INLINE void walk(const Grid *grid, const Call *call, __global uchar *out, __local uint4 *scratch) {
    for (Index word = first_word(grid, get_global_id(0)), left = grid->steps; left > 0 && word < grid->words;) {
        int moved = move_column(grid, call, out, word, left);
        left -= moved;
        word += moved * grid->team.value;
    }
}
#endif
#endif
#endif
