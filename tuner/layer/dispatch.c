#include "dispatch.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_DRIVERS = 16, OPENCL_1_2_SLOTS = 109, OPENCL_2_0_SLOTS = 137, OPENCL_2_1_SLOTS = 144 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Function loader_table[DISPATCH_SLOTS];
static struct {
    const Function *table;
    Function originals[DISPATCH_SLOTS];
} drivers[MAX_DRIVERS];
static atomic_int driver_count;
static const Function *hooks; /* as they were put into the drivers' tables */

static Function *table_of(const void *object) { return *(Function *const *)object; }

Function next_function(const void *object, int slot) {
    int count = driver_count;
    if (object == NULL || (count == 0 && loader_table[slot])) return loader_table[slot];
    const Function *table = table_of(object);
    for (int i = 0; i < count; i++)
        if (drivers[i].table == table) return drivers[i].originals[slot];
    /* A driver may give an object its own copy of a table that was wrapped. */
    if (count && table[slot] == hooks[slot]) return drivers[0].originals[slot];
    return loader_table[slot] ? loader_table[slot] : table[slot];
}

void follow_loader(const Function *table) {
    /* Each loader in a process starts the layer. All lead to the same drivers, so the first one's table serves. */
    pthread_mutex_lock(&lock);
    if (!loader_table[clEnqueueNDRangeKernel_slot]) memcpy(loader_table, table, sizeof loader_table);
    pthread_mutex_unlock(&lock);
}

/* An older driver's table is shorter, and whatever follows it must not be touched. */
static int slot_count(cl_platform_id platform) {
    char version[256] = "";
    int major = 0, minor = 0;
    clGetPlatformInfo_type *get_info = (clGetPlatformInfo_type *)table_of(platform)[clGetPlatformInfo_slot];
    get_info(platform, CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
    if (sscanf(version, "OpenCL %d.%d", &major, &minor) != 2) return 0;
    if (major >= 3) return DISPATCH_SLOTS;
    if (major == 2) return minor ? OPENCL_2_1_SLOTS : OPENCL_2_0_SLOTS;
    return minor >= 2 ? OPENCL_1_2_SLOTS : 0;
}

static bool make_writable(Function *table, int slots) {
    uintptr_t start = (uintptr_t)table & -(uintptr_t)sysconf(_SC_PAGESIZE);
    return mprotect((void *)start, (uintptr_t)(table + slots) - start, PROT_READ | PROT_WRITE) == 0;
}

static bool wrap_table(Function *table, int slots) {
    if (table[clEnqueueNDRangeKernel_slot] == hooks[clEnqueueNDRangeKernel_slot]) return true;
    if (driver_count == MAX_DRIVERS || !make_writable(table, slots)) return false;
    drivers[driver_count].table = table;
    memcpy(drivers[driver_count].originals, table, slots * sizeof *table);
    driver_count++;
    /* The old lookup names no object by which its driver could be found. */
    for (int slot = 0; slot < slots; slot++)
        if (hooks[slot] && table[slot] && slot != clGetExtensionFunctionAddress_slot) table[slot] = hooks[slot];
    return true;
}

bool wrap_driver(cl_platform_id platform, const Function *with) {
    int slots = slot_count(platform);
    pthread_mutex_lock(&lock);
    if (!hooks) hooks = with;
    bool wrapped = slots && wrap_table(table_of(platform), slots);
    pthread_mutex_unlock(&lock);
    return wrapped;
}
