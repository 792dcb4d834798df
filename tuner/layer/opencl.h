/* The part of OpenCL's binary interface that the layer uses, so that building it needs no OpenCL headers.
 * A test compiles this file together with Khronos's headers, which proves that they agree. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef struct _cl_platform_id *cl_platform_id;
typedef struct _cl_device_id *cl_device_id;
typedef struct _cl_context *cl_context;
typedef struct _cl_command_queue *cl_command_queue;
typedef struct _cl_mem *cl_mem;
typedef struct _cl_sampler *cl_sampler;
typedef struct _cl_program *cl_program;
typedef struct _cl_kernel *cl_kernel;
typedef struct _cl_event *cl_event;
typedef struct _cl_image_format cl_image_format;
typedef struct _cl_image_desc cl_image_desc;

#define CL_SUCCESS 0
#define CL_PROFILING_INFO_NOT_AVAILABLE -7
#define CL_BUILD_PROGRAM_FAILURE -11
#define CL_COMPILE_PROGRAM_FAILURE -15
#define CL_INVALID_VALUE -30
#define CL_INVALID_BINARY -42
#define CL_PLATFORM_NOT_FOUND_KHR -1001
#define CL_COMPLETE 0x0

#define CL_PLATFORM_VERSION 0x0901
#define CL_PLATFORM_NAME 0x0902
#define CL_PLATFORM_ICD_SUFFIX_KHR 0x0920
#define CL_DEVICE_MAX_COMPUTE_UNITS 0x1002
#define CL_DEVICE_NAME 0x102B
#define CL_DRIVER_VERSION 0x102D
#define CL_DEVICE_VERSION 0x102F
#define CL_DEVICE_PLATFORM 0x1031
#define CL_DEVICE_PARENT_DEVICE 0x1042
#define CL_QUEUE_CONTEXT 0x1090
#define CL_QUEUE_DEVICE 0x1091
#define CL_QUEUE_PROPERTIES 0x1093
#define CL_QUEUE_PROPERTIES_ARRAY 0x1098
#define CL_QUEUE_PROFILING_ENABLE (1 << 1)
#define CL_QUEUE_ON_DEVICE (1 << 2)
#define CL_QUEUE_RECORDABLE_QCOM (1u << 30)
#define CL_MEM_READ_WRITE (1 << 0)
#define CL_MEM_USE_HOST_PTR (1 << 3)
#define CL_MEM_HOST_WRITE_ONLY (1 << 7)
#define CL_MEM_HOST_NO_ACCESS (1 << 9)
#define CL_MEM_OBJECT_BUFFER 0x10F0
#define CL_MEM_OBJECT_IMAGE2D 0x10F1
#define CL_MEM_OBJECT_IMAGE3D 0x10F2
#define CL_MEM_OBJECT_IMAGE2D_ARRAY 0x10F3
#define CL_MEM_OBJECT_IMAGE1D_ARRAY 0x10F5
#define CL_MEM_TYPE 0x1100
#define CL_MEM_FLAGS 0x1101
#define CL_MEM_SIZE 0x1102
#define CL_MEM_HOST_PTR 0x1103
#define CL_MEM_ASSOCIATED_MEMOBJECT 0x1107
#define CL_MEM_OFFSET 0x1108
#define CL_IMAGE_FORMAT 0x1110
#define CL_IMAGE_ELEMENT_SIZE 0x1111
#define CL_IMAGE_WIDTH 0x1114
#define CL_IMAGE_HEIGHT 0x1115
#define CL_IMAGE_DEPTH 0x1116
#define CL_IMAGE_ARRAY_SIZE 0x1117
#define CL_SAMPLER_NORMALIZED_COORDS 0x1152
#define CL_SAMPLER_ADDRESSING_MODE 0x1153
#define CL_SAMPLER_FILTER_MODE 0x1154
#define CL_PROGRAM_CONTEXT 0x1161
#define CL_PROGRAM_NUM_DEVICES 0x1162
#define CL_PROGRAM_DEVICES 0x1163
#define CL_PROGRAM_BINARY_SIZES 0x1165
#define CL_PROGRAM_BINARIES 0x1166
#define CL_KERNEL_FUNCTION_NAME 0x1190
#define CL_KERNEL_NUM_ARGS 0x1191
#define CL_EVENT_COMMAND_QUEUE 0x11D0
#define CL_EVENT_COMMAND_EXECUTION_STATUS 0x11D3
#define CL_PROFILING_COMMAND_START 0x1282
#define CL_PROFILING_COMMAND_END 0x1283
#define CL_LAYER_API_VERSION 0x4240
#define CL_LAYER_NAME 0x4241
#define CL_LAYER_API_VERSION_100 100

#define INFO_PARAMETERS cl_uint, size_t, void *, size_t *
#define EVENT_PARAMETERS cl_uint, const cl_event *, cl_event *

/* Each function's place in the dispatch table, its result, its name and its parameters. */
#define HOOKED_FUNCTIONS(X) \
    X(9, cl_command_queue, clCreateCommandQueue, cl_context, cl_device_id, cl_ulong, cl_int *) \
    X(10, cl_int, clRetainCommandQueue, cl_command_queue) \
    X(11, cl_int, clReleaseCommandQueue, cl_command_queue) \
    X(12, cl_int, clGetCommandQueueInfo, cl_command_queue, INFO_PARAMETERS) \
    X(13, cl_int, clSetCommandQueueProperty, cl_command_queue, cl_ulong, cl_uint, cl_ulong *) \
    X(14, cl_mem, clCreateBuffer, cl_context, cl_ulong, size_t, void *, cl_int *) \
    X(15, cl_mem, clCreateImage2D, cl_context, cl_ulong, const cl_image_format *, size_t, size_t, size_t, void *, \
      cl_int *) \
    X(16, cl_mem, clCreateImage3D, cl_context, cl_ulong, const cl_image_format *, size_t, size_t, size_t, size_t, \
      size_t, void *, cl_int *) \
    X(17, cl_int, clRetainMemObject, cl_mem) \
    X(18, cl_int, clReleaseMemObject, cl_mem) \
    X(22, cl_sampler, clCreateSampler, cl_context, cl_uint, cl_uint, cl_uint, cl_int *) \
    X(23, cl_int, clRetainSampler, cl_sampler) \
    X(24, cl_int, clReleaseSampler, cl_sampler) \
    X(26, cl_program, clCreateProgramWithSource, cl_context, cl_uint, const char **, const size_t *, cl_int *) \
    X(27, cl_program, clCreateProgramWithBinary, cl_context, cl_uint, const cl_device_id *, const size_t *, \
      const unsigned char **, cl_int *, cl_int *) \
    X(28, cl_int, clRetainProgram, cl_program) \
    X(29, cl_int, clReleaseProgram, cl_program) \
    X(30, cl_int, clBuildProgram, cl_program, cl_uint, const cl_device_id *, const char *, \
      void (*)(cl_program, void *), void *) \
    X(32, cl_int, clGetProgramInfo, cl_program, INFO_PARAMETERS) \
    X(34, cl_kernel, clCreateKernel, cl_program, const char *, cl_int *) \
    X(35, cl_int, clCreateKernelsInProgram, cl_program, cl_uint, cl_kernel *, cl_uint *) \
    X(36, cl_int, clRetainKernel, cl_kernel) \
    X(37, cl_int, clReleaseKernel, cl_kernel) \
    X(38, cl_int, clSetKernelArg, cl_kernel, cl_uint, size_t, const void *) \
    X(41, cl_int, clWaitForEvents, cl_uint, const cl_event *) \
    X(42, cl_int, clGetEventInfo, cl_event, INFO_PARAMETERS) \
    X(45, cl_int, clGetEventProfilingInfo, cl_event, INFO_PARAMETERS) \
    X(47, cl_int, clFinish, cl_command_queue) \
    X(48, cl_int, clEnqueueReadBuffer, cl_command_queue, cl_mem, cl_uint, size_t, size_t, void *, EVENT_PARAMETERS) \
    X(51, cl_int, clEnqueueReadImage, cl_command_queue, cl_mem, cl_uint, const size_t *, const size_t *, size_t, \
      size_t, void *, EVENT_PARAMETERS) \
    X(56, void *, clEnqueueMapBuffer, cl_command_queue, cl_mem, cl_uint, cl_ulong, size_t, size_t, EVENT_PARAMETERS, \
      cl_int *) \
    X(57, void *, clEnqueueMapImage, cl_command_queue, cl_mem, cl_uint, cl_ulong, const size_t *, const size_t *, \
      size_t *, size_t *, EVENT_PARAMETERS, cl_int *) \
    X(59, cl_int, clEnqueueNDRangeKernel, cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *, \
      const size_t *, EVENT_PARAMETERS) \
    X(61, cl_int, clEnqueueNativeKernel, cl_command_queue, void (*)(void *), void *, size_t, cl_uint, const cl_mem *, \
      const void **, EVENT_PARAMETERS) \
    X(65, void *, clGetExtensionFunctionAddress, const char *) \
    X(81, cl_int, clSetEventCallback, cl_event, cl_int, void (*)(cl_event, cl_int, void *), void *) \
    X(82, cl_mem, clCreateSubBuffer, cl_mem, cl_ulong, cl_uint, const void *, cl_int *) \
    X(83, cl_int, clSetMemObjectDestructorCallback, cl_mem, void (*)(cl_mem, void *), void *) \
    X(84, cl_event, clCreateUserEvent, cl_context, cl_int *) \
    X(85, cl_int, clSetUserEventStatus, cl_event, cl_int) \
    X(86, cl_int, clEnqueueReadBufferRect, cl_command_queue, cl_mem, cl_uint, const size_t *, const size_t *, \
      const size_t *, size_t, size_t, size_t, size_t, void *, EVENT_PARAMETERS) \
    X(96, cl_mem, clCreateImage, cl_context, cl_ulong, const cl_image_format *, const cl_image_desc *, void *, \
      cl_int *) \
    X(98, cl_int, clCompileProgram, cl_program, cl_uint, const cl_device_id *, const char *, cl_uint, \
      const cl_program *, const char **, void (*)(cl_program, void *), void *) \
    X(99, cl_program, clLinkProgram, cl_context, cl_uint, const cl_device_id *, const char *, cl_uint, \
      const cl_program *, void (*)(cl_program, void *), void *, cl_int *) \
    X(107, void *, clGetExtensionFunctionAddressForPlatform, cl_platform_id, const char *) \
    X(123, cl_command_queue, clCreateCommandQueueWithProperties, cl_context, cl_device_id, const cl_ulong *, cl_int *) \
    X(128, cl_int, clEnqueueSVMFree, cl_command_queue, cl_uint, void **, \
      void (*)(cl_command_queue, cl_uint, void **, void *), void *, EVENT_PARAMETERS) \
    X(133, cl_sampler, clCreateSamplerWithProperties, cl_context, const cl_ulong *, cl_int *) \
    X(134, cl_int, clSetKernelArgSVMPointer, cl_kernel, cl_uint, const void *) \
    X(135, cl_int, clSetKernelExecInfo, cl_kernel, cl_uint, size_t, const void *) \
    X(137, cl_kernel, clCloneKernel, cl_kernel, cl_int *) \
    X(144, cl_int, clSetProgramReleaseCallback, cl_program, void (*)(cl_program, void *), void *) \
    X(146, cl_mem, clCreateBufferWithProperties, cl_context, const cl_ulong *, cl_ulong, size_t, void *, cl_int *) \
    X(147, cl_mem, clCreateImageWithProperties, cl_context, const cl_ulong *, cl_ulong, const cl_image_format *, \
      const cl_image_desc *, void *, cl_int *) \
    X(148, cl_int, clSetContextDestructorCallback, cl_context, void (*)(cl_context, void *), void *)

#define CALLED_FUNCTIONS(X) \
    X(1, cl_int, clGetPlatformInfo, cl_platform_id, INFO_PARAMETERS) \
    X(3, cl_int, clGetDeviceInfo, cl_device_id, INFO_PARAMETERS) \
    X(20, cl_int, clGetMemObjectInfo, cl_mem, INFO_PARAMETERS) \
    X(21, cl_int, clGetImageInfo, cl_mem, INFO_PARAMETERS) \
    X(25, cl_int, clGetSamplerInfo, cl_sampler, INFO_PARAMETERS) \
    X(39, cl_int, clGetKernelInfo, cl_kernel, INFO_PARAMETERS) \
    X(43, cl_int, clRetainEvent, cl_event) \
    X(44, cl_int, clReleaseEvent, cl_event) \
    X(50, cl_int, clEnqueueCopyBuffer, cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, EVENT_PARAMETERS) \
    X(54, cl_int, clEnqueueCopyImageToBuffer, cl_command_queue, cl_mem, cl_mem, const size_t *, const size_t *, \
      size_t, EVENT_PARAMETERS)

enum { DISPATCH_SLOTS = 149 }; /* in OpenCL 3.0 */

#define DECLARE_FUNCTION(slot, result, name, ...) \
    enum { name##_slot = slot }; \
    typedef result name##_type(__VA_ARGS__);
HOOKED_FUNCTIONS(DECLARE_FUNCTION)
CALLED_FUNCTIONS(DECLARE_FUNCTION)
