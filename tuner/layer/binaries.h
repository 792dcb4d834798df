/* Asks the driver for a built program's binaries. */
#pragma once

#include "opencl.h"
#include "text.h"

enum { MAX_DEVICES = 64 };

/* These return the number of devices, or 0 on any error. */
size_t devices_of(cl_program program, cl_device_id devices[MAX_DEVICES]);
size_t binary_sizes(cl_program program, cl_device_id devices[MAX_DEVICES], size_t sizes[MAX_DEVICES]);
/* Empty on any error. */
Text binary_of(cl_program program, cl_device_id device);
