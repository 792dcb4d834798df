/* A twin is a rewritten kernel that runs in the place of one of the program's. It is built when first needed. */
#pragma once

#include <pthread.h>

#include "arguments.h"
#include "winners.h"

typedef struct {
    pthread_mutex_t lock; /* held from setting the arguments until the launch is enqueued */
    Place place;
    bool build_was_tried;
    cl_kernel kernel;
    size_t argument_count;
    Argument *arguments; /* as they were last set */
    cl_uint appended[3];
} Twin;

Twin *twins_create(const Place *places, size_t count);
void twins_free(Twin *twins, size_t count);

/* For locks that are held while the driver is called, since it may run a callback of the program's on that thread. */
void recursive_lock_init(pthread_mutex_t *lock);
