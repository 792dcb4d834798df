/* Counters in a file that every process of the program maps, so that they add up and survive any end.
 * capture/capture_file.py makes the file and reads it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum { TALLY_SLOTS = 16384, WATCHED_SCALARS = 46 };

typedef enum {
    SNAPSHOT_NONE,
    SNAPSHOT_BEGUN,
    SNAPSHOT_SAVED,
    SNAPSHOT_TOO_LIGHT,
    SNAPSHOT_NO_TIME,
    SNAPSHOT_NO_SPACE,
    SNAPSHOT_ENOUGH_SIZES,
    SNAPSHOT_FAILED,
    SNAPSHOT_USER_EVENT,
} SnapshotState;

typedef _Atomic uint64_t Counter;

/* A slot counts the groups of one kernel, or the launches of one group. A group's first few sets of scalars each have
 * a slot of their own, since a kernel that alternates between a few values gains most when they are compiled in. */
typedef struct {
    Counter key, launches;
    union {
        struct {
            Counter timed, timed_ns, first_ns, varying, snapshot, scalar_sets, bytes_saved;
        };
        struct {
            Counter groups, most_items, snapshots, most_items_saved, last_saved;
        };
    };
    _Atomic uint32_t scalar_hashes[WATCHED_SCALARS];
} Slot;

typedef struct {
    char magic[8];
    uint64_t max_bytes, max_ns; /* for snapshots; with no bytes, launches are only counted and timed */
    Counter bytes, processes, uncounted, snapshot_ns;
    uint64_t max_sizes, percent_of_age; /* further limits: for one kernel, and on top of `max_ns` */
    uint64_t timing_period; /* One in this many short launches is timed. */
    Counter cached_build_ns; /* for building programs whose binaries were then fetched, as they are for a cache */
    char unused[168];
    Slot slots[TALLY_SLOTS];
} Tally;

/* Null if nothing is recorded. */
extern Tally *tally;

void tally_open(const char *folder);
static inline bool tally_is_saving(void) { return tally && tally->max_bytes; }
/* The clock for the durations that it counts. */
uint64_t now_ns(void);

Slot *tally_find(uint64_t key);
/* Null if the tally is full. */
Slot *tally_add(uint64_t key, bool *is_new);
