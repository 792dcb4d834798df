// The index space of one launch. It mirrors operators/grid.py and operators/schedule.py.
//
// The output is a grid of units on AXES axes, innermost first, numbered in C order. An operator says where a unit
// comes from (a Source), and a layout (see walk.h) says which work-item moves it, and how.
// Every field that the host sends is an Index, so that no struct has padding.

#define COLUMNS 1
#define SHIFTS 2
#define TILES 3
#define ROWS 4
#define BITS 5
#define ROW_BROADCAST 6

#define INLINE static inline __attribute__((always_inline))

#if WIDE
typedef ulong Index;
typedef long Offset;
#else
typedef uint Index;
typedef int Offset;
#endif

typedef struct {
    Index value, magic, shift;
} Divisor;

// An array in its buffer, in bytes. Negative strides wrap around.
typedef struct {
    Index start;
    Index strides[AXES];
    Index pitch;  // from one step to the next
} Placement;

// A work-item locates its units once and then steps along one axis by adding pitches.
typedef struct {
    Divisor extents[AXES - 1];
    Placement out;
    Index step_axis;
    Divisor step;   // units from one step to the next
    Divisor sweep;  // units in one pass along the step axis
    Index steps;    // for each work-item
    Divisor team;   // work-items that share the first step
    Index items;    // work-items that have work
#if LAYOUT == ROWS
    Index slabs;    // steps in the whole grid
    Index band;     // steps that are moved together
    Index columns;  // units that a work-item takes from each step
    Index unit;     // in bytes
    Index streams;  // whether long runs are stored past the caches
#elif LAYOUT == TILES
    Index rows, step_rows;
    Divisor tile_rows;
#elif LAYOUT == ROW_BROADCAST
    Index units, tile;  // in the output, and in a work-group's part of it
    Divisor entries;    // Flags that hold a plane's row
#else
    Index words;
    Index line;     // units that are contiguous in the output
    Divisor slots;  // aligned words that a line can touch
    Index fetches_edges;
#endif
} Grid;

// Pass a Point by address. In an unrolled loop, Mesa's rusticl 25 drops some copies of a struct that has changed.
typedef struct {
    Index number;
    Index at[AXES];
} Point;

typedef struct {
    __global const uchar *from;
    Offset pitch;      // bytes to the source of the next step
    Index room;        // `pitch` holds for unit numbers less than this far ahead
    Offset stride;     // bytes to the source of the next unit
    Index run;         // `stride` holds for this many units
    bool is_constant;  // there is nothing to read, and the unit is the start of `value`
    ulong value;
    uint table;  // where the requantization table starts
} Source;

// Exact while the top bit of n is clear.
INLINE Index divide(Index n, Divisor by) { return (mul_hi(n, by.magic) + n) >> by.shift; }

INLINE Index modulo(Index n, Divisor by) { return n - divide(n, by) * by.value; }

INLINE Point point_of(const Grid *grid, Index number) {
    Point point;
    point.number = number;
    #pragma unroll
    for (int axis = 0; axis < AXES - 1; axis++) {
        Index outer = divide(number, grid->extents[axis]);
        point.at[axis] = number - outer * grid->extents[axis].value;
        number = outer;
    }
    point.at[AXES - 1] = number;
    return point;
}

INLINE Index offset_of(const Placement *array, const Point *point) {
    Index offset = array->start;
    #pragma unroll
    for (int axis = 0; axis < AXES; axis++) offset += point->at[axis] * array->strides[axis];
    return offset;
}

INLINE Index offset_of_unit(const Grid *grid, const Placement *array, Index number) {
    Point point = point_of(grid, number);
    return offset_of(array, &point);
}

// The unit at `point` of an array that spans the whole grid.
INLINE Source source_at(const Grid *grid, __global const uchar *buffer, const Placement *array, const Point *point) {
    Source source;
    source.from = buffer + offset_of(array, point);
    source.pitch = array->pitch;
    source.room = grid->sweep.value - modulo(point->number, grid->sweep);
    source.stride = array->strides[0];
    source.run = grid->extents[0].value - point->at[0];
    source.is_constant = false;
    source.value = 0;
    source.table = 0;
    return source;
}

// How many steps, of at most `wanted`, stay within `room`.
INLINE Index steps_within(const Grid *grid, Index room, Index wanted) {
    return min(wanted, divide(room - 1, grid->step) + 1);
}

// An element repeated over 8 bytes, in two halves.
typedef struct {
    Index low, high;
} Pattern;

INLINE ulong pattern_from(Pattern pattern, uint byte) {
    return rotate(upsample((uint)pattern.high, (uint)pattern.low), (ulong)(64 - 8 * (byte % 8)));
}
