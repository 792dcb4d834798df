/* How the layer passes calls on. */
#pragma once

#include <stdbool.h>

#include "opencl.h"

#define EXPORTED __attribute__((visibility("default")))

typedef void (*Function)(void);

#define DECLARE_HOOK(slot, result, name, ...) name##_type hook_##name;
HOOKED_FUNCTIONS(DECLARE_HOOK)

/* What would have run without the layer, for a call on this OpenCL object. */
Function next_function(const void *object, int slot);

#define NEXT_FOR(object, name) ((name##_type *)next_function(object, name##_slot))
#define NEXT(name, object, ...) NEXT_FOR(object, name)(object, ##__VA_ARGS__)
/* Reads a property into a variable, and tells whether that worked. */
#define QUERY(name, object, property, variable) \
    (NEXT(name, object, property, sizeof(variable), &(variable), NULL) == CL_SUCCESS)

/* Passes calls on to this table, which a loader gave. */
void follow_loader(const Function *table);
/* Puts the hooks into the driver's own dispatch table, for when no loader will call them. */
bool wrap_driver(cl_platform_id platform, const Function *hooks);
