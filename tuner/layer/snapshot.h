/* Copies of a launch's buffers and images, as they were just before it ran. */
#pragma once

#include "launch.h"
#include "tally.h"

typedef struct Snapshot Snapshot;

/* A process may spend the tally's `max_ns` on snapshots, and a share of its own age. */
bool snapshot_is_affordable(uint64_t bytes);

/* Enqueues the reads, and makes the launch wait for them. Takes over the description. */
Snapshot *snapshot_begin(Launch *launch, Slot *group, Slot *slot, Text description);
/* Lets the driver tell when the reads end. Some drivers do that late, so this is a last resort. */
void snapshot_release_events(Snapshot *snapshot);
/* If the reads have ended, saves the snapshot when it is wanted, frees it and returns true. */
bool snapshot_finish(Snapshot *snapshot, bool wanted);
