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

/* Passes the launch on, with this kernel and geometry. */
cl_int enqueue(const Launch *launch, cl_kernel kernel, const Geometry *geometry);

uint64_t geometry_hash(uint64_t hash, const Launch *launch);

/* The first rule that holds, or null. */
Rule *find_rule(const Launch *launch);
Geometry rule_geometry(const Rule *rule, const Launch *launch);

cl_int enqueue_twin(Twin *twin, const Launch *launch, const Geometry *geometry, bool append_size);
