/* The measurements of scripts/bench/layer.py. Each prints its result in microseconds. */
#include <dlfcn.h>
#include <string.h>
#include <time.h>

#include "../../tests/layer/api.h"
#include "../../tuner/layer/winners.h"

enum { BATCH = 200, BATCHES = 151 };

/* The driver's own function, which no layer sees. */
#define DIRECT(name, object) ((name##_type *)(*(void ***)(object))[name##_slot])

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void *one, const void *other) {
    return (*(double *)one > *(double *)other) - (*(double *)one < *(double *)other);
}

static double median(double *values) {
    qsort(values, BATCHES, sizeof *values, ascending);
    return values[BATCHES / 2];
}

static cl_program build(const char *source) {
    device = find_device();
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    OK(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    return program;
}

/* The launches wait behind a user event, so that the driver's threads do not compete with the one that is timed. */
static double time_batch(cl_kernel kernel, const cl_mem *buffers, bool changing, clSetKernelArg_type *set,
                         clEnqueueNDRangeKernel_type *enqueue) {
    cl_event gate = clCreateUserEvent(context, NULL);
    double start = now_us();
    for (int i = 0; i < BATCH; i++) {
        int step = changing ? i : 0, count = 64;
        for (int at = 0; at < 3; at++) set(kernel, at, sizeof *buffers, &buffers[(at + step) % 3]);
        set(kernel, 3, sizeof count, &count);
        set(kernel, 4, sizeof step, &step);
        OK(enqueue(queue, kernel, 1, NULL, &(size_t){64}, NULL, i == 0, i == 0 ? &gate : NULL, NULL));
    }
    double elapsed = now_us() - start;
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
    OK(clReleaseEvent(gate));
    return elapsed / BATCH;
}

/* Batches with and without the layer take turns in one process, so both meet the same noise. */
static void launches(cl_program program, bool changing) {
    cl_kernel kernel = clCreateKernel(program, "add", NULL), bare = clCreateKernel(program, "add", NULL);
    cl_mem buffers[3];
    for (int i = 0; i < 3; i++) buffers[i] = clCreateBuffer(context, 0, 256, NULL, NULL);
    double direct[BATCHES], added[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        direct[i] =
            time_batch(bare, buffers, changing, DIRECT(clSetKernelArg, bare), DIRECT(clEnqueueNDRangeKernel, queue));
        added[i] = time_batch(kernel, buffers, changing, clSetKernelArg, clEnqueueNDRangeKernel) - direct[i];
    }
    printf("%f %f\n", median(direct), median(added));
}

/* Ten kinds of launch on three buffers of a 4K image's size, each of which gets a snapshot. */
static void pipeline(cl_program program) {
    size_t count = 3840 * 2160;
    int *host = malloc(count * sizeof *host);
    for (size_t i = 0; i < count; i++) host[i] = i;
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    for (int at = 0; at < 3; at++)
        OK(clSetKernelArg(kernel, at, sizeof(cl_mem),
                          &(cl_mem){clCreateBuffer(context, COPY_HOST_PTR, count * sizeof *host, host, NULL)}));
    for (int at = 3; at < 5; at++) OK(clSetKernelArg(kernel, at, sizeof(int), &(int){count}));
    double start = now_us();
    for (int i = 0; i < 200; i++) {
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){count - i % 10 * 1024}, NULL, 0, NULL, NULL));
        if (i % 10 == 9) OK(clFinish(queue));
    }
    printf("%f\n", now_us() - start);
}

/* A build's own time varies by more than the target, so this times the layer's part alone. */
static void start_up(const char *library, const char *winners, const char *digest) {
    static const DeviceKey key = {{"platform", "name", "driver", "version"}, 1};
    double start = now_us();
    REQUIRE(dlopen(library, RTLD_NOW));
    Text program = winners_of_program(winners, digest);
    REQUIRE(winners_of_kernel(&program, &key, "add").rule_count);
    printf("%f\n", now_us() - start);
}

int main(int count, char **words) {
    REQUIRE(count >= 3);
    if (strcmp(words[1], "start-up") == 0)
        start_up(words[2], words[3], words[4]);
    else if (strcmp(words[1], "pipeline") == 0)
        pipeline(build(words[2]));
    else
        launches(build(words[2]), strcmp(words[1], "changing") == 0);
}
