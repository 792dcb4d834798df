/* A host that knows nothing of the tuned configs but what tuned.h says.
 *
 * Usage: c_host PLATFORM SOURCE_FILE NAME N SCALAR. The call's arguments are (x, out, N, SCALAR), where x holds 0, 1,
 * 2 ... It prints "none", or whose source it built, the number of launches and then out.
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>

#include "tuned.h"

static cl_int status;
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_mem x, out, scratch[8];
static cl_int n, scalar;
static const void *arguments[] = {&x, &out, &n, &scalar};
static const size_t argument_sizes[] = {sizeof x, sizeof out, sizeof n, sizeof scalar};
static char source[65536];

static void require(cl_int code, const char *what) {
    if (code != CL_SUCCESS) {
        fprintf(stderr, "%s failed with %d\n", what, code);
        exit(1);
    }
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, const lwstune_argument *argument) {
    size_t number = argument->number;
    if (argument->kind == LWSTUNE_CALLERS)
        return clSetKernelArg(kernel, index, argument_sizes[number], arguments[number]);
    if (argument->kind != LWSTUNE_SCRATCH) return clSetKernelArg(kernel, index, argument->size, argument->value);
    if (!scratch[number]) scratch[number] = clCreateBuffer(context, CL_MEM_READ_WRITE, argument->size, NULL, &status);
    return clSetKernelArg(kernel, index, sizeof(cl_mem), &scratch[number]);
}

/* A real host would keep each kernel for later steps with the same `kernel`, `defines`, `options` and `source`. */
static cl_kernel build(const lwstune_step *step) {
    size_t count = 1 + (step->source_count ? step->source_count : 1);
    const char **parts = (const char **)malloc(count * sizeof *parts);
    parts[0] = step->defines;
    for (size_t part = 1; part < count; ++part) parts[part] = step->source_count ? step->source[part - 1] : source;
    cl_program program = clCreateProgramWithSource(context, (cl_uint)count, parts, NULL, &status);
    free(parts);
    require(clBuildProgram(program, 1, &device, step->options, NULL, NULL), "the build");
    return clCreateKernel(program, step->kernel, &status);
}

static void launch(const lwstune_step *step) {
    cl_kernel kernel = build(step);
    for (cl_uint index = 0; index < step->argument_count; ++index)
        require(set_argument(kernel, index, &step->arguments[index]), "an argument");
    const size_t *local = step->local_size[0] ? step->local_size : NULL;
    require(clEnqueueNDRangeKernel(queue, kernel, step->work_dim, step->global_offset, step->global_size, local, 0,
                                   NULL, NULL), "the launch");
}

static void open_device(const char *wanted) {
    cl_platform_id platforms[16];
    cl_uint count = 0;
    require(clGetPlatformIDs(16, platforms, &count), "listing the platforms");
    for (cl_uint index = 0; index < count; ++index) {
        char name[256];
        clGetPlatformInfo(platforms[index], CL_PLATFORM_NAME, sizeof name, name, NULL);
        if (strcmp(name, wanted) == 0) clGetDeviceIDs(platforms[index], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    require(status, "opening the device");
    queue = clCreateCommandQueue(context, device, 0, &status);
}

int main(int count, char **words) {
    FILE *file = count == 6 ? fopen(words[2], "rb") : NULL;
    if (!file) return 2;
    n = atoi(words[4]), scalar = atoi(words[5]);
    size_t bytes = (size_t)n * sizeof(cl_int);
    cl_int *values = (cl_int *)calloc(1, bytes);
    open_device(words[1]);
    out = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, &status);
    for (int index = 0; index < n; ++index) values[index] = index;
    x = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, values, &status);

    long long length = n;
    const long long *extents[] = {&length, &length, NULL, NULL};
    lwstune_buffer buffers[4] = {lwstune_buffer_of(x), lwstune_buffer_of(out)};
    lwstune_call call = {
        .config_id = words[3], .size = {(size_t)n}, .scalars = arguments, .extents = extents, .buffers = buffers};
    call.source = fread(source, 1, sizeof source - 1, file) ? source : NULL;
    lwstune_names names;
    lwstune_set_device(&call, device, &names);

    lwstune_launches tuned;
    if (!lwstune_find_launches(&call, &tuned)) return puts("none") < 0;
    for (size_t step = 0; step < tuned.step_count; ++step) launch(&tuned.steps[step]);

    require(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, bytes, values, 0, NULL, NULL), "the read");
    printf("%s %zu", tuned.steps[0].source_count ? "header's" : "own", tuned.step_count);
    for (int index = 0; index < n; ++index) printf(" %d", values[index]);
    return puts("") < 0;
}
