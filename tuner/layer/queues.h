/* Timing needs queues with profiling. Where the program did not ask for it, the layer turns it on and hides that. */
#pragma once

#include <stdbool.h>

#include "opencl.h"

/* Follows the program's call, and tells whether that may have been its last reference. */
bool queue_release(cl_command_queue handle);
/* From now on, the program may make queues unseen. */
void queues_may_be_unknown(void);
