/* Timings and snapshots that the device has yet to finish. They are collected whenever the program has waited for
 * the device, so the layer needs no thread, and nothing is left to do when the program exits. */
#pragma once

#include "snapshot.h"

/* Takes over the launch's event if it is the layer's own. */
void pending_add_launch(const Launch *launch, bool is_ours, Slot *slot, uint64_t weight, bool is_first);
void pending_add_snapshot(const Launch *launch, Snapshot *snapshot, bool wanted);
void pending_collect(void);
