/* One call of clEnqueueNDRangeKernel. */
#pragma once

#include "kernels.h"

/* Zeros stand for a missing offset or local size, and for the axes that are not used. */
typedef struct {
    size_t size[3], local_size[3], offset[3];
} Geometry;

typedef struct {
    cl_command_queue queue;
    Kernel *kernel;
    Entry *entry;
    cl_uint axes;
    Geometry geometry;
    cl_uint wait_count;
    const cl_event *waits;
    cl_event *event;
} Launch;

static inline uint64_t geometry_hash(uint64_t hash, const Launch *launch) {
    for (cl_uint axis = 0; axis < launch->axes; axis++) {
        hash = hash_mix(hash, launch->geometry.size[axis]);
        hash = hash_mix(hash, launch->geometry.local_size[axis]);
        hash = hash_mix(hash, launch->geometry.offset[axis]);
    }
    return hash;
}
