/* A device's names, as the driver gives them. Its version is followed by its variables for build options. */
#pragma once

#include <stdbool.h>

#include "hash.h"
#include "opencl.h"

enum { PLATFORM_NAME, DEVICE_NAME, DRIVER_VERSION, DEVICE_VERSION, DEVICE_NAMES };

typedef struct {
    char names[DEVICE_NAMES][1024];
    cl_uint compute_units;
} DeviceKey;

/* A sub-device has the key of the whole device. */
bool device_key(cl_device_id device, DeviceKey *key);
Digest device_digest(const DeviceKey *key);
