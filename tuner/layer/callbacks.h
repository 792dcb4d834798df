/* Tells when the driver is running one of the program's callbacks or native kernels. It may then hold its own locks, so
 * the layer must build nothing, ask about no event, and wait for none of its other threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "opencl.h"

typedef struct {
    void (*function)(cl_program, void *);
    void *data;
} BuildCallback;

bool is_in_callback(void);
/* Gives what to pass to the driver in the place of the program's callback for a build. */
BuildCallback watched_build_callback(void (*function)(cl_program, void *), void *data);

/* For locks that are held while the driver is called, since it may run a callback on that very thread. */
void driver_lock_init(pthread_mutex_t *lock);
/* Takes such a lock. In a callback it gives up, and returns false, if another thread has it. */
bool driver_lock_take(pthread_mutex_t *lock);
