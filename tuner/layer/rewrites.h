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
    /* What its arguments were last set from, so that a launch sets only those that have changed. */
    size_t *sources; /* for each, the number of the original's argument, or SIZE_MAX if the step gives its value */
    const void *step;
    size_t size[3];
    uint64_t original, changes;
} Rewrite;

/* The arguments of the original kernel, which has this serial and this count of changes. */
typedef struct {
    const Argument *arguments;
    size_t count;
    uint64_t serial, changes;
} Given;

Rewrite *rewrites_create(const char *const *digests, size_t count);
void rewrites_free(Rewrite *rewrites, size_t count);

/* The context is the original's, so that the driver refuses the same queues for both. */
void rewrite_build(Rewrite *rewrite, cl_context context, cl_device_id device, size_t argument_count);
/* Sets a step's arguments, for a launch of the original with this size on three axes. */
cl_int rewrite_set_arguments(Rewrite *rewrite, lwstune_fields wanted, const size_t *size, Given given);
