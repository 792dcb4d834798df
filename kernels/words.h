// What the layouts for GPUs share. The output is cut into aligned words of VEC bytes, made of lanes of UNIT bytes.
// A work-item owns a column: one word, and the same word of the following steps.

#define LANES (VEC / UNIT)
// Steps whose loads are all issued before the first store.
#ifndef BATCH
#define BATCH 4
#endif

#define BYTES_1 uchar
#define BYTES_2 ushort
#define BYTES_4 uint
#define BYTES_8 uint2
#define BYTES_16 uint4
#define PASTE(a, b) a##b
#define BYTES(n) PASTE(BYTES_, n)

typedef BYTES(UNIT) Unit;
typedef BYTES(VEC) Word;

typedef union {
    Word whole;
    Unit lanes[LANES];
    uchar bytes[VEC];
} Pack;

// Where a word lies. At the ends of a line, only the lanes from `low` up to `high` belong to the output.
typedef struct {
    __global uchar *to;
    Index first;  // the number that lane 0 has, or would have
    int low, high;
} Target;

INLINE Unit constant_unit(ulong value) {
#if UNIT == 16
    return as_uint4((ulong2)(value));
#elif UNIT == 8
    return as_uint2(value);
#else
    return (Unit)value;
#endif
}

INLINE Unit load_unit(Source source, int step) {
    return source.is_constant ? constant_unit(source.value) : *(__global const Unit *)(source.from + (long)step * source.pitch);
}

INLINE Index first_word(const Grid *grid, Index item) {
    return item < grid->items ? item + divide(item, grid->team) * (grid->steps - 1) * grid->team.value : grid->words;
}

INLINE Target target_of(const Grid *grid, const Call *call, __global uchar *out, Index word) {
    Index line = divide(word, grid->slots);
    Index offset = OUTPUT_OFFSET(grid, call, point_of(grid, line * grid->line));
    Offset first = (word - line * grid->slots.value) * LANES - (offset + grid->skew) % VEC / UNIT;
    Target target;
    target.to = out + offset + (long)first * UNIT;
    target.first = line * grid->line + first;
    target.low = max(-first, (Offset)0);
    target.high = min((Offset)grid->line - first, (Offset)LANES);
    return target;
}

INLINE bool is_whole(Target target) { return LANES == 1 || target.high - target.low == LANES; }

// A lane outside the output stands in for the nearest one inside, so that locating it is harmless.
INLINE Point lane_point(const Grid *grid, Target target, int lane) {
    return point_of(grid, target.first + (LANES == 1 ? 0 : min(max(lane, target.low), target.high - 1)));
}

// How many of the next `wanted` steps follow the same pitches. A step along a line leaves its ragged end behind.
INLINE int column_length(const Grid *grid, Target target, Index room, Index wanted) {
    return !is_whole(target) && grid->step.value < grid->line ? 1 : steps_within(grid, room, wanted);
}
