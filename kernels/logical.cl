// AND and OR of two broadcast arrays of bytes. Any non-zero byte is true, and the answer is 0 or 1.

#include "grid.h"

// The scalar that the layout's words are made of.
#if LAYOUT == ROWS
typedef ulong Bits;
#else
typedef uint Bits;
#endif

// Lanes that come from evenly spaced bytes of an operand. It mirrors operators/broadcast_runs.py.
typedef struct {
    Divisor lanes;
    Divisor row;          // lanes that share a byte, or after which the same bytes come again
    Index bytes;          // in a row that comes again, or else zero
    Index stride;         // from one byte to the next
    Index width;          // lanes that a byte fills, up to a word
    Index copies;         // a bit for each lane at which that row starts, or else one
    Index end;            // of the operand, if aligned loads can take its bytes, or else zero
} BroadcastRun;

typedef struct {
    Placement array;
    Index repeats;  // a unit is one byte, repeated
    Index mirrors;  // it is laid out and aligned as the output is, so a word is one load
    BroadcastRun run;
} Operand;

typedef struct {
    Operand operands[2];
    Index either;  // all ones for OR, and zero for AND
} Logic;

typedef struct {
    const Operand *operands;
    __global const uchar *buffers[2];
    Bits either;
} Call;

INLINE Source locate(const Grid *grid, const Call *call, int operand, const Point *point) {
    return source_at(grid, call->buffers[operand], &call->operands[operand].array, point);
}

// Arithmetic on all the bytes of an integer or vector at once. OpenCL's && gives -1 for vectors and 1 for scalars.
#define EACH_BYTE(byte) ((Bits)(0x0101010101010101ul * byte))
#define TOP_BIT_IF_ANY(x) ((((x) & EACH_BYTE(0x7f)) + EACH_BYTE(0x7f)) | (x))
#define MAJORITY(a, b, c) (((a) & (b)) | (((a) | (b)) & (c)))
#define COMBINE(call, a, b) (MAJORITY(TOP_BIT_IF_ANY(a), TOP_BIT_IF_ANY(b), (call)->either) >> 7 & EACH_BYTE(1))
#define OPERANDS 2

#include "walk.h"

__kernel void logical(const Grid grid, const Logic logic, __local uint4 *scratch, __global uchar *out,
                      __global const uchar *a, __global const uchar *b) {
    Call call = {logic.operands, {a, b}, (Bits)(Offset)logic.either};
    walk(&grid, &call, out, scratch);
}
