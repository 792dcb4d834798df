/* Timings and snapshots that the device has yet to finish. They are collected whenever the program has waited for
 * the device, so the layer needs no thread and no callback, and nothing is left to do when the program exits. */
#pragma once

#include "snapshot.h"

/* Takes over the event if it is the layer's own. */
void pending_add_launch(cl_event event, bool is_ours, Slot *slot, bool is_first);
void pending_add_snapshot(Snapshot *snapshot, bool wanted);
void pending_collect(void);

/* Positive while the command runs, and negative if it failed. */
cl_int event_status(cl_event event);
/* 0 if the driver does not tell. */
uint64_t event_ns(cl_event event);
