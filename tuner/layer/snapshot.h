/* Copies of a launch's buffers and images, as they were just before it ran. */
#pragma once

#include "launch.h"
#include "tally.h"

/* A memory object as packed bytes. */
typedef struct {
    size_t bytes;
    cl_uint axes; /* 0 for a buffer */
    size_t shape[3];
    cl_uint format[2];
    cl_uint image_type;
} Content;

typedef struct Snapshot Snapshot;

Content content_of(const Argument *memory);
/* Whether this argument is a memory object that no earlier one is. */
bool is_first_use(const Kernel *kernel, cl_uint index);
uint64_t snapshot_bytes(const Kernel *kernel);
/* A process may spend the tally's `max_ns` on snapshots, and a share of its own age. */
bool snapshot_is_affordable(uint64_t bytes);

/* Enqueues the reads, and makes the launch wait for them. Takes over the description. */
Snapshot *snapshot_begin(Launch *launch, Slot *group, Slot *slot, Text description);
/* If the reads have ended, saves the snapshot when it is wanted, frees it and returns true. */
bool snapshot_finish(Snapshot *snapshot, bool wanted);
