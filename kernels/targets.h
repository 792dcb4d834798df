// Gives each work-item a column: one aligned word of the output, and the same word of the following steps.

// Memory is written in sectors of this many bytes.
#define SECTOR 32

// Where a word lies. At the ends of a line, only the lanes from `low` up to `high` belong to the output.
typedef struct {
    __global uchar *to;
    Offset pitch;
    Index first;  // the number that lane 0 has, or would have
    int low, high;
    bool is_edge;  // its line starts or ends here, and may do so in the middle of a sector
} Target;

INLINE __global uchar *target_at(Target target, int step) { return target.to + (long)step * target.pitch; }

INLINE Index first_word(const Grid *grid, Index item) {
    return item < grid->items ? item + divide(item, grid->team) * (grid->steps - 1) * grid->team.value : grid->words;
}

INLINE Target target_of(const Grid *grid, const Call *call, __global uchar *out, Index word) {
    Index line = divide(word, grid->slots);
    Point start = point_of(grid, line * grid->line);
    Index offset = OUTPUT_OFFSET(grid, call, &start);
    Offset first = (word - line * grid->slots.value) * LANES - offset % VEC / UNIT;
    Target target;
    target.to = out + offset + (long)first * UNIT;
    target.pitch = grid->out.pitch;
    target.first = line * grid->line + first;
    target.low = max(-first, (Offset)0);
    target.high = min((Offset)grid->line - first, (Offset)LANES);
    Index drift = grid->steps > 1 ? grid->out.pitch : 0, end = offset + grid->line * UNIT;
    target.is_edge = (first <= 0 && (offset | drift) % SECTOR) ||
                     (first + LANES >= (Offset)grid->line && (end | drift) % SECTOR);
    return target;
}

// A sector that is written only in part must be read too, and is much slower if that waits until it is evicted.
// One that is written whole needs no reading, and asking for it can double the time.
INLINE void fetch_edges(const Grid *grid, Target target, int length) {
    if (grid->fetches_edges && target.is_edge && target.low < target.high) {
        #pragma unroll 1
        for (int step = 0; step < length; step++) fetch(target_at(target, step) + target.low * UNIT);
    }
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
