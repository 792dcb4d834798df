/* A rewrite is a kernel that runs in the place of one of the program's. It is built when first needed. */
#pragma once

#include <pthread.h>

#include "arguments.h"
#include "winners.h"

typedef struct {
    pthread_mutex_t lock; /* held from building it or setting its arguments until the launch is enqueued */
    const char *digest; /* under which the winners file has its source */
    bool build_was_tried;
    cl_kernel kernel;
    size_t argument_count;
    Argument *arguments; /* as they were last set */
} Rewrite;

Rewrite *rewrites_create(const char *const *digests, size_t count);
void rewrites_free(Rewrite *rewrites, size_t count);

/* The context is the original's, so that the driver refuses the same queues for both. */
void rewrite_build(Rewrite *rewrite, cl_context context, cl_device_id device, size_t argument_count);
/* Sets a step's arguments, for a launch of the original with this size and the `given` arguments. */
cl_int rewrite_set_arguments(Rewrite *rewrite, lwstune_fields wanted, const size_t *size, const Argument *given,
                             size_t given_count);
