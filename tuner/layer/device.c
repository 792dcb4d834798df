#include "device.h"

#include <ctype.h>
#include <string.h>

#include "build_variables.h"
#include "dispatch.h"

static bool add_build_variables(DeviceKey *key) {
    const char *variables = build_variables();
    char *version = key->names[DRIVER_VERSION];
    size_t length = strlen(version);
    while (length && isspace((unsigned char)version[length - 1])) length--;
    if (!variables || length + strlen(variables) >= sizeof *key->names) return false;
    strcpy(version + length, variables);
    return true;
}

bool device_key(cl_device_id device, DeviceKey *key) {
    cl_platform_id platform;
    for (cl_device_id parent; QUERY(clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE, parent) && parent;)
        device = parent;
    return QUERY(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, platform) &&
           QUERY(clGetPlatformInfo, platform, CL_PLATFORM_NAME, key->names[PLATFORM_NAME]) &&
           QUERY(clGetDeviceInfo, device, CL_DEVICE_NAME, key->names[DEVICE_NAME]) &&
           QUERY(clGetDeviceInfo, device, CL_DRIVER_VERSION, key->names[DRIVER_VERSION]) &&
           QUERY(clGetDeviceInfo, device, CL_DEVICE_VERSION, key->names[DEVICE_VERSION]) &&
           QUERY(clGetDeviceInfo, device, CL_DEVICE_MAX_COMPUTE_UNITS, key->compute_units) && add_build_variables(key);
}

Digest device_digest(const DeviceKey *key) {
    Digest digest = {.low = key->compute_units};
    for (int i = 0; i < DEVICE_NAMES; i++) digest_add_string(&digest, key->names[i]);
    return digest;
}
