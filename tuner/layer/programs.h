/* The program's OpenCL programs, and the winners for their kernels. */
#pragma once

#include <pthread.h>

#include "objects.h"
#include "source.h"
#include "twins.h"
#include "winners.h"

/* One call of clBuildProgram, or one binary. */
typedef struct Build {
    struct Build *older;
    Source source;
    Text winners;
    bool refused; /* The driver left the older builds as they were. */
    cl_uint device_count; /* 0 for all of the program's devices */
    cl_device_id devices[];
} Build;

/* One kernel function on one device. Kernel objects share it, since some programs make a new one for each launch. */
typedef struct Entry {
    struct Entry *next;
    const Build *build; /* null if the layer saw none */
    cl_device_id device;
    DeviceKey device_key;
    uint64_t key; /* the same in every process */
    KernelRules winners;
    Twin *twins;
    _Atomic uint64_t first_fits[64]; /* for recent geometries: part of a hash, and the first rule that fits */
    char name[];
} Entry;

typedef struct {
    Object object;
    pthread_mutex_t lock;
    Text text;
    bool is_ours;
    cl_device_id only_device;
    Build *builds;
    Entry *entries;
} Program;

/* Null if the program's kernels need not be tracked. Otherwise the caller drops it. */
Program *program_hold(cl_program handle);
Entry *program_entry(Program *program, const char *kernel, cl_device_id device);
