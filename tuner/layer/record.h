/* Counts a launch, times some, and saves the first that is worth it. None of this waits for the device. */
#pragma once

#include "launch.h"
#include "snapshot.h"
#include "tally.h"

typedef struct {
    Slot *slot; /* null if the launch is not recorded */
    uint64_t weight; /* how many launches its time stands for; zero if it is not timed */
    bool is_first;
    cl_event event; /* where the program asked for none */
    Snapshot *snapshot;
} Recording;

/* May give the launch an event, and more to wait for. With a failure, `rule` held but the original will run. */
void recording_begin(Recording *recording, Launch *launch, const Rule *rule, cl_int failure);
void recording_end(Recording *recording, const Launch *launch, cl_int error);
