/* What the layer asks of events. */
#pragma once

#include <stdbool.h>

#include "opencl.h"

/* Positive while the command runs, and negative if it failed. */
cl_int event_status(cl_event event);
/* 0 if the driver does not tell. */
uint64_t event_ns(cl_event event);
/* Whether the program has a user event that it has not set, and behind which commands may wait for ever. */
bool has_open_user_event(void);
