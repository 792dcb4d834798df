/* One call of clEnqueueNDRangeKernel. */
#pragma once

#include "kernels.h"

typedef struct {
    cl_command_queue queue;
    Kernel *kernel;
    Entry *entry;
    cl_uint axes;
    lwstune_geometry geometry;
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
