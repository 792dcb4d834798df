/* A host that knows nothing of the tuned configs but what tuned.h says.
 *
 * Usage: c_host PLATFORM SOURCE_FILE entry|range NAME N SCALAR. The call's arguments are (x, out, N, SCALAR), where x
 * holds 0, 1, 2 ... It prints "none", or the number of steps and then out.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "tuned.h"

#define MOST 8192

static cl_int status;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_mem buffers[2], scratch[8];
static cl_int n, scalar;
static const void *arguments[] = {&buffers[0], &buffers[1], &n, &scalar};
static const size_t argument_sizes[] = {sizeof(cl_mem), sizeof(cl_mem), sizeof n, sizeof scalar};
static char source[65536];

static void require(cl_int code, const char *what)
{
    if (code != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", what, code);
        exit(1);
    }
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, const lwstune_argument *argument)
{
    size_t number = argument->number;
    if (argument->kind == LWSTUNE_CALLERS)
        return clSetKernelArg(kernel, index, argument_sizes[number], arguments[number]);
    if (argument->kind != LWSTUNE_SCRATCH)
        return clSetKernelArg(kernel, index, argument->size, argument->value);
    if (!scratch[number])
        scratch[number] = clCreateBuffer(context, CL_MEM_READ_WRITE, argument->size, NULL, &status);
    return clSetKernelArg(kernel, index, sizeof(cl_mem), &scratch[number]);
}

static void launch(const lwstune_step *step)
{
    const char *parts[8] = {step->defines, source};
    for (size_t piece = 0; piece < step->source_count; ++piece)
        parts[1 + piece] = step->source[piece];
    cl_uint count = 1 + (step->source_count ? (cl_uint)step->source_count : 1);
    cl_program program = clCreateProgramWithSource(context, count, parts, NULL, &status);
    require(clBuildProgram(program, 1, &device, step->options, NULL, NULL), "the build");
    cl_kernel kernel = clCreateKernel(program, step->kernel, &status);
    for (cl_uint index = 0; index < step->argument_count; ++index)
        require(set_argument(kernel, index, &step->arguments[index]), "an argument");
    for (cl_uint index = 0; !step->argument_count && index < 4; ++index)
        require(clSetKernelArg(kernel, index, argument_sizes[index], arguments[index]), "an argument");
    const size_t *local = step->local_size[0] ? step->local_size : NULL;
    require(clEnqueueNDRangeKernel(queue, kernel, step->work_dim, step->global_offset, step->global_size, local, 0,
                                   NULL, NULL), "the launch");
}

static void open_device(const char *wanted)
{
    cl_platform_id platforms[16];
    cl_uint count = 0;
    require(clGetPlatformIDs(16, platforms, &count), "listing the platforms");
    for (cl_uint index = 0; index < count; ++index) {
        char name[256];
        clGetPlatformInfo(platforms[index], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (strcmp(name, wanted) == 0)
            clGetDeviceIDs(platforms[index], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    require(status, "opening the device");
    queue = clCreateCommandQueue(context, device, 0, &status);
}

int main(int count, char **words)
{
    static cl_int x[MOST], out[MOST];
    FILE *file = count == 7 ? fopen(words[2], "rb") : NULL;
    if (!file)
        return 2;
    n = atoi(words[5]), scalar = atoi(words[6]);
    long long length = n, value = scalar;
    const long long *extents[] = {&length, &length, &length, &value};
    lwstune_call call = {.config_id = words[4], .size = {(size_t)n}, .scalars = arguments, .extents = extents};
    call.source = fread(source, 1, sizeof source - 1, file) ? source : NULL;

    lwstune_step in_range;
    const lwstune_entry *entry = strcmp(words[3], "entry") == 0 ? lwstune_find(&call) : NULL;
    size_t step_count = entry ? entry->step_count : (size_t)lwstune_find_in_range(&call, &in_range);
    if (!step_count)
        return puts("none") < 0;

    open_device(words[1]);
    for (int index = 0; index < n; ++index)
        x[index] = index;
    buffers[0] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof x, x, &status);
    buffers[1] = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof out, out, &status);
    for (size_t step = 0; step < step_count; ++step)
        launch(entry ? &entry->steps[step] : &in_range);
    require(clEnqueueReadBuffer(queue, buffers[1], CL_TRUE, 0, sizeof out, out, 0, NULL, NULL), "the read");
    printf("%zu", step_count);
    for (int index = 0; index < n; ++index)
        printf(" %d", out[index]);
    return puts("") < 0;
}
