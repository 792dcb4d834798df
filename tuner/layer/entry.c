#include "entry.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "settings.h"

#define HOOK_ENTRY(slot, result, name, ...) [slot] = (Function)hook_##name,
const Function hook_table[DISPATCH_SLOTS] = {HOOKED_FUNCTIONS(HOOK_ENTRY)};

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

/* Loaders cut their variable at its colons, in place, so the program's children would get the first layer alone. */
static void restore_list_of_layers(void) {
    const char *cut = getenv("OPENCL_LAYERS"), *whole = getenv("LWSTUNE_LAYER_LIST");
    if (cut && whole && strncmp(whole, cut, strlen(cut)) == 0 && whole[strlen(cut)] == ':')
        setenv("OPENCL_LAYERS", whole, true);
}

EXPORTED cl_int clInitLayer(cl_uint slots, const Function *target, cl_uint *slots_out, const Function **table_out) {
    if (!target || !slots_out || !table_out || slots < DISPATCH_SLOTS) return CL_INVALID_VALUE;
    follow_loader(target);
    keep_loaded(target[clGetPlatformInfo_slot]);
    restore_list_of_layers();
    settings_from_environment();
    *slots_out = DISPATCH_SLOTS;
    *table_out = hook_table; /* The loader fills the empty entries. */
    return CL_SUCCESS;
}

EXPORTED cl_int clInitLayerWithProperties(cl_uint slots, const Function *target, cl_uint *slots_out,
                                          const Function **table_out, const cl_ulong *properties) {
    (void)properties;
    return clInitLayer(slots, target, slots_out, table_out);
}

/* The layer is never unloaded, since programs release their objects as late as in their last destructor. */
EXPORTED cl_int clDeinitLayer(void) { return CL_SUCCESS; }
