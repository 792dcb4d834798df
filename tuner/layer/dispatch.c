/* The entry points for a loader that has layers, and the wrapping of drivers where there is none. */
#include "dispatch.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "settings.h"

enum { MAX_DRIVERS = 16, OPENCL_1_2_SLOTS = 109, OPENCL_2_0_SLOTS = 137, OPENCL_2_1_SLOTS = 144 };

#define HOOK_ENTRY(slot, result, name, ...) [slot] = (Function)hook_##name,
static const Function hooks[DISPATCH_SLOTS] = {HOOKED_FUNCTIONS(HOOK_ENTRY)};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Function loader_table[DISPATCH_SLOTS];
static struct {
    const Function *table;
    Function originals[DISPATCH_SLOTS];
} drivers[MAX_DRIVERS];
static atomic_int driver_count;

static Function *table_of(const void *object) { return *(Function *const *)object; }

Function next_function(const void *object, int slot) {
    int count = driver_count;
    if (count == 0 || object == NULL) return loader_table[slot];
    const Function *table = table_of(object);
    for (int i = 0; i < count; i++)
        if (drivers[i].table == table) return drivers[i].originals[slot];
    /* A driver may give an object its own copy of a table that was wrapped. */
    if (table[slot] == hooks[slot]) return drivers[0].originals[slot];
    return loader_table[slot] ? loader_table[slot] : table[slot];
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
    for (int slot = 0; slot < slots; slot++)
        if (hooks[slot] && table[slot]) table[slot] = hooks[slot];
    return true;
}

bool wrap_driver(cl_platform_id platform) {
    int slots = slot_count(platform);
    pthread_mutex_lock(&lock);
    bool wrapped = slots && wrap_table(table_of(platform), slots);
    pthread_mutex_unlock(&lock);
    if (wrapped) settings_from_environment();
    return wrapped;
}

EXPORTED cl_int clGetLayerInfo(cl_uint property, size_t capacity, void *value, size_t *size_out) {
    static const cl_uint version = CL_LAYER_API_VERSION_100;
    static const char name[] = "lwstune";
    if (property != CL_LAYER_API_VERSION && property != CL_LAYER_NAME) return CL_INVALID_VALUE;
    size_t size = property == CL_LAYER_NAME ? sizeof name : sizeof version;
    if (value && capacity < size) return CL_INVALID_VALUE;
    if (value) memcpy(value, property == CL_LAYER_NAME ? (const void *)name : &version, size);
    if (size_out) *size_out = size;
    return CL_SUCCESS;
}

/* A program may close its loader and open one again, while the layer still calls the first. */
static void keep_loaded(Function function) {
    Dl_info library;
    if (dladdr((void *)function, &library)) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
}

EXPORTED cl_int clInitLayer(cl_uint slots, const Function *target, cl_uint *slots_out, const Function **table_out) {
    if (!target || !slots_out || !table_out || slots < DISPATCH_SLOTS) return CL_INVALID_VALUE;
    /* Each loader in a process starts the layer. All lead to the same drivers, so the first one's table serves. */
    pthread_mutex_lock(&lock);
    if (!loader_table[clEnqueueNDRangeKernel_slot]) memcpy(loader_table, target, sizeof loader_table);
    pthread_mutex_unlock(&lock);
    keep_loaded(loader_table[clGetPlatformInfo_slot]);
    settings_from_environment();
    *slots_out = DISPATCH_SLOTS;
    *table_out = hooks; /* The loader fills the empty entries. */
    return CL_SUCCESS;
}

EXPORTED cl_int clInitLayerWithProperties(cl_uint slots, const Function *target, cl_uint *slots_out,
                                          const Function **table_out, const cl_ulong *properties) {
    (void)properties;
    return clInitLayer(slots, target, slots_out, table_out);
}

/* The layer is never unloaded, since programs release their objects as late as in their last destructor. */
EXPORTED cl_int clDeinitLayer(void) { return CL_SUCCESS; }
