/* The program's OpenCL programs, and the winners for their kernels. */
#pragma once

#include <pthread.h>

#include "objects.h"
#include "rewrites.h"
#include "source.h"
#include "winners.h"

/* What one call that builds, compiles or links has made of a program. */
typedef struct Build {
    struct Build *older;
    Source source;
    const char *why_no_source; /* null if the source is known, and at hand for the tuner */
    Text winners;
    bool is_object; /* It was only compiled. */
    uint64_t call;
    bool has_failed; /* perhaps for one device alone, on which a launch then has to fail too */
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
    Rewrite *rewrites;
    _Atomic uint64_t first_fits[64]; /* for recent geometries: part of a hash, and the first rule that fits */
    char name[];
} Entry;

typedef struct {
    Object object;
    pthread_mutex_t lock;
    Text text;
    cl_uint binary_count;
    struct {
        cl_device_id device;
        Digest digest;
    } * binaries;
    bool is_ours;
    atomic_bool has_changed_under_kernels;
    _Atomic uint64_t build_ns; /* that the tally does not have yet */
    cl_context context;
    cl_device_id only_device;
    Build *builds;
    Entry *entries;
} Program;

Program *program_track(cl_program handle);
/* The newest build for this device, or null. The caller holds the program's lock. */
const Build *program_build(const Program *program, cl_device_id device);

/* Null if the program's kernels need not be tracked. Otherwise the caller drops it. */
Program *program_hold(cl_program handle);
Entry *program_entry(Program *program, const char *kernel, cl_device_id device);
