/* OpenCL for the layer's test programs, which thus need no headers either. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "../../tuner/layer/opencl.h"

#define DECLARE_API(slot, result, name, ...) name##_type name;
HOOKED_FUNCTIONS(DECLARE_API)
CALLED_FUNCTIONS(DECLARE_API)

cl_int clGetPlatformIDs(cl_uint, cl_platform_id *, cl_uint *);
cl_int clGetDeviceIDs(cl_platform_id, cl_ulong, cl_uint, cl_device_id *, cl_uint *);
cl_int clCreateSubDevices(cl_device_id, const intptr_t *, cl_uint, cl_device_id *, cl_uint *);
cl_context clCreateContext(const intptr_t *, cl_uint, const cl_device_id *, void (*)(void), void *, cl_int *);
cl_int clFlush(cl_command_queue);
cl_int clReleaseContext(cl_context);
cl_int clEnqueueWriteBuffer(cl_command_queue, cl_mem, cl_uint, size_t, size_t, const void *, EVENT_PARAMETERS);
void *clSVMAlloc(cl_context, cl_ulong, size_t, cl_uint);

enum { COPY_HOST_PTR = 1 << 5, OUT_OF_ORDER = 1, BUFFER_REGION = 0x1220, SUBMITTED = 2, INVALID_CONTEXT = -34 };

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) REQUIRE((call) == CL_SUCCESS)

/* The first device of the platform whose name holds $PLATFORM, or of the first platform. */
static inline cl_device_id find_device(void) {
    cl_platform_id platforms[16];
    cl_device_id device = NULL;
    cl_uint count;
    char name[256];
    OK(clGetPlatformIDs(16, platforms, &count));
    for (cl_uint i = 0; i < count && !device; i++) {
        OK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (!getenv("PLATFORM") || __builtin_strstr(name, getenv("PLATFORM")))
            clGetDeviceIDs(platforms[i], 0xFFFFFFFF, 1, &device, NULL);
    }
    REQUIRE(device);
    return device;
}
