/* Uses OpenCL in the ways named on its command line. Each way has a global size of its own, and prints whether the
 * original kernel ran, or a rewrite that adds MARK. The current folder needs include/bias.h, which defines BIAS as 0.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api.h"

enum { MARK = 1000000, COUNT = 4096, BYTES = COUNT * sizeof(int), THREADS = 4 };

static const char *source =
    "#include \"bias.h\"\n"
    "kernel void add(global int *out, global const int *in, int step) {\n"
    "    size_t i = get_global_id(0); out[i] = in[i] + step + BIAS; }\n"
    "#ifdef __IMAGE_SUPPORT__\n"
    "kernel void look(global int *out, read_only image2d_t in, sampler_t sampler, local int *spare) {\n"
    "    int i = get_global_id(0); out[i] = read_imagei(in, sampler, (int2)(i, 0)).x; }\n"
    "#endif\n";

static const char *way;
static int counting[COUNT];
static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static cl_program program;

static cl_program build(cl_context in) {
    cl_program built = clCreateProgramWithSource(in, 1, &source, NULL, NULL);
    OK(clBuildProgram(built, 0, NULL, getenv("OPTIONS") ? getenv("OPTIONS") : "-I include", NULL, NULL));
    return built;
}

static cl_mem buffer(cl_context in, cl_ulong flags) {
    return clCreateBuffer(in, flags | COPY_HOST_PTR, BYTES, counting, NULL);
}

static cl_kernel set(cl_kernel kernel, cl_mem out, cl_mem in, int step) {
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(clSetKernelArg(kernel, 1, sizeof in, &in));
    OK(clSetKernelArg(kernel, 2, sizeof step, &step));
    return kernel;
}

static cl_kernel add(cl_program from, cl_mem out, cl_mem in, int step) {
    return set(clCreateKernel(from, "add", NULL), out, in, step);
}

static void launch(cl_command_queue on, cl_kernel kernel, size_t size) {
    OK(clEnqueueNDRangeKernel(on, kernel, 1, NULL, &size, NULL, 0, NULL, NULL));
}

/* Elements from `start` to `end` must be their index plus `step`, and the next one untouched. */
static void report(cl_command_queue on, cl_mem out, int start, int end, int step) {
    int result[COUNT], wrong = 0;
    OK(clEnqueueReadBuffer(on, out, 1, 0, (end + 1) * sizeof(int), result, 0, NULL, NULL));
    int mark = result[start] - start - step;
    for (int i = start; i < end; i++) wrong |= result[i] != i + step + mark;
    wrong |= result[end] != end || (mark && mark != MARK);
    printf("%s %s\n", way, wrong ? "wrong" : mark ? "rewrite" : "original");
}

static void run(cl_context in, cl_command_queue on, cl_program from, size_t size, int step) {
    cl_mem out = buffer(in, 0), input = buffer(in, 0);
    cl_kernel kernel = add(from, out, input, step);
    launch(on, kernel, size);
    OK(clReleaseKernel(kernel));
    OK(clReleaseMemObject(input));
    report(on, out, 0, size, step);
    OK(clReleaseMemObject(out));
}

static void plain(void) {
    for (int i = 0; i < 3; i++) run(context, queue, program, 1001, 7);
}

static void steps(void) {
    for (int step = 0; step < 100; step++) run(context, queue, program, 1002, step);
}

static void two_steps(void) {
    for (int i = 0; i < 5; i++) run(context, queue, program, 1003, i % 2);
}

static void in_place(void) {
    cl_mem both = buffer(context, 0);
    launch(queue, add(program, both, both, 7), 1004);
    report(queue, both, 0, 1004, 7);
}

static void sub_buffers(void) {
    cl_mem whole = buffer(context, 0);
    cl_mem out = clCreateSubBuffer(whole, 0, BUFFER_REGION, (size_t[]){0, BYTES / 2}, NULL);
    cl_mem in = clCreateSubBuffer(whole, 0, BUFFER_REGION, (size_t[]){BYTES / 2, BYTES / 2}, NULL);
    launch(queue, add(program, out, in, 7), 1005);
    report(queue, out, 0, 1005, COUNT / 2 + 7);
}

static void overlapping(void) {
    cl_mem whole = buffer(context, 0);
    cl_mem in = clCreateSubBuffer(whole, 0, BUFFER_REGION, (size_t[]){BYTES / 2, BYTES / 4}, NULL);
    launch(queue, add(program, whole, in, 7), 1006);
    report(queue, whole, 0, 1006, COUNT / 2 + 7);
}

static void host_memory(void) {
    static _Alignas(64) int memory[COUNT + 1];
    cl_mem in = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, BYTES, memcpy(memory + 1, counting, BYTES), NULL);
    cl_mem out = buffer(context, 0);
    launch(queue, add(program, out, in, 7), 1024);
    report(queue, out, 0, 1024, 7);
}

static void offset(void) {
    cl_mem out = buffer(context, 0);
    cl_kernel kernel = add(program, out, buffer(context, 0), 7);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, &(size_t){5}, &(size_t){1007}, NULL, 0, NULL, NULL));
    report(queue, out, 5, 1012, 7);
}

static void local_size(void) {
    cl_mem out = buffer(context, 0);
    cl_kernel kernel = add(program, out, buffer(context, 0), 7);
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1008}, &(size_t){8}, 0, NULL, NULL));
    report(queue, out, 0, 1008, 7);
}

/* The input arrives only after the launches are enqueued, on a queue that keeps no order. The second is saved. */
static void user_event(void) {
    cl_command_queue unordered = clCreateCommandQueue(context, device, OUT_OF_ORDER, NULL);
    cl_mem out = buffer(context, 0), in = clCreateBuffer(context, 0, BYTES, NULL, NULL);
    cl_event gate = clCreateUserEvent(context, NULL), written, done;
    OK(clEnqueueWriteBuffer(unordered, in, 0, 0, BYTES, counting, 1, &gate, &written));
    cl_kernel first = add(program, buffer(context, 0), in, 7);
    OK(clEnqueueNDRangeKernel(unordered, first, 1, NULL, &(size_t){1009}, NULL, 1, &written, NULL));
    OK(clEnqueueNDRangeKernel(unordered, add(program, out, in, 7), 1, NULL, &(size_t){1009}, NULL, 1, &written, &done));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clWaitForEvents(1, &done));
    report(unordered, out, 0, 1009, 7);
}

static void *work(void *number) {
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    for (int i = 0; i < 50; i++) run(context, own, program, 1010, (intptr_t)number * 100 + i);
    OK(clReleaseCommandQueue(own));
    return NULL;
}

static void threads(void) {
    pthread_t started[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&started[i], NULL, work, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(started[i], NULL);
}

/* A second context, with two devices where the device can be split. */
static void devices(void) {
    cl_device_id parts[1024] = {device};
    cl_uint count;
    if (clCreateSubDevices(device, (intptr_t[]){0x1086, 1, 0}, 1024, parts, &count) != CL_SUCCESS) count = 1;
    cl_context other = clCreateContext(NULL, count < 2 ? count : 2, parts, NULL, NULL, NULL);
    cl_program built = build(other);
    for (cl_uint i = 0; i < 2; i++) {
        cl_command_queue own = clCreateCommandQueue(other, parts[i % count], 0, NULL);
        run(other, own, built, 1011, 7);
        OK(clReleaseCommandQueue(own));
    }
    OK(clReleaseProgram(built));
}

static void cloned(void) {
    cl_mem out = buffer(context, 0);
    cl_kernel original = add(program, out, buffer(context, 0), 7), clone = clCloneKernel(original, NULL);
    OK(clSetKernelArg(original, 2, sizeof(int), &(int){8}));
    OK(clReleaseKernel(original));
    launch(queue, clone, 1012);
    report(queue, out, 0, 1012, 7);
}

/* Two kernels share one rewrite, and each launch changes another part of what the one before has set. */
static void kept_arguments(void) {
    cl_mem in = buffer(context, 0), out[] = {buffer(context, 0), buffer(context, 0)};
    cl_kernel kernels[] = {add(program, out[0], in, 7), add(program, out[1], in, 8)};
    static const int turns[][3] = {{0, 7, 1040}, {1, 8, 1040}, {0, 7, 1040}, {0, 9, 1040}, {0, 9, 1041}, {0, 9, 1041}};
    for (int turn = 0; turn < 6; turn++) {
        int which = turns[turn][0], step = turns[turn][1], size = turns[turn][2];
        OK(clEnqueueWriteBuffer(queue, out[which], 1, 0, BYTES, counting, 0, NULL, NULL));
        if (turn == 5) { /* A driver is likely to use the handle again. */
            OK(clReleaseMemObject(out[0]));
            out[0] = buffer(context, 0);
        }
        launch(queue, set(kernels[which], out[which], in, step), size);
        report(queue, out[which], 0, size, step);
    }
}

static void released(void) {
    cl_program built = build(context);
    cl_mem out = buffer(context, 0);
    cl_kernel kernel = add(built, out, buffer(context, 0), 7);
    OK(clReleaseProgram(built));
    OK(clRetainKernel(kernel));
    OK(clReleaseKernel(kernel));
    launch(queue, kernel, 1013);
    OK(clReleaseKernel(kernel));
    report(queue, out, 0, 1013, 7);
}

/* Launches from the binary in a file, which it makes if there is none or that is refused. */
static void cached(void) {
    static unsigned char binary[1 << 22], *binaries[] = {binary};
    size_t size;
    FILE *file = fopen("cached.bin", "rb");
    if (file) {
        size = fread(binary, 1, sizeof binary, file);
    } else {
        OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
        OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binaries, binaries, NULL));
        REQUIRE((file = fopen("cached.bin", "wb")) && fwrite(binary, 1, size, file) == size);
    }
    fclose(file);
    cl_program loaded =
        clCreateProgramWithBinary(context, 1, &device, &size, (const unsigned char **)binaries, NULL, NULL);
    if (!loaded && remove("cached.bin") == 0) return cached();
    OK(clBuildProgram(loaded, 0, NULL, NULL, NULL, NULL));
    run(context, queue, loaded, 1014, 7);
    OK(clReleaseProgram(loaded));
}

static void image(void) {
    cl_uint red_int32[] = {0x10B0, 0x10D9};
    cl_mem out = buffer(context, 0);
    cl_mem in = clCreateImage2D(context, COPY_HOST_PTR, (void *)red_int32, 1024, 4, 0, counting, NULL);
    cl_sampler sampler = clCreateSampler(context, 0, 0x1131, 0x1140, NULL);
    cl_kernel kernel = clCreateKernel(program, "look", NULL);
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(clSetKernelArg(kernel, 1, sizeof in, &in));
    OK(clSetKernelArg(kernel, 2, sizeof sampler, &sampler));
    OK(clSetKernelArg(kernel, 3, 64, NULL));
    launch(queue, kernel, 1015);
    report(queue, out, 0, 1015, 0);
}

static void no_host_access(void) {
    cl_mem out = buffer(context, 0);
    launch(queue, add(program, out, buffer(context, CL_MEM_HOST_NO_ACCESS), 7), 1016);
    report(queue, out, 0, 1016, 7);
}

static void profiling(void) {
    for (cl_ulong flags = 0; flags <= CL_QUEUE_PROFILING_ENABLE; flags += CL_QUEUE_PROFILING_ENABLE) {
        cl_ulong given[] = {CL_QUEUE_PROPERTIES, flags, 0}, told[3], end;
        cl_command_queue own = clCreateCommandQueueWithProperties(context, device, given, NULL);
        cl_mem out = buffer(context, 0);
        cl_event done;
        OK(clEnqueueNDRangeKernel(own, add(program, out, buffer(context, 0), 7), 1, NULL, &(size_t){1017}, NULL, 0,
                                  NULL, &done));
        OK(clWaitForEvents(1, &done));
        OK(clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES, sizeof *told, told, NULL));
        REQUIRE(*told == flags);
        OK(clGetCommandQueueInfo(own, CL_QUEUE_PROPERTIES_ARRAY, sizeof told, told, NULL));
        REQUIRE(memcmp(told, given, sizeof given) == 0);
        report(own, out, 0, 1017, 7);
        OK(clReleaseCommandQueue(own));
        cl_int error = clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
        REQUIRE(error == (flags ? CL_SUCCESS : CL_PROFILING_INFO_NOT_AVAILABLE));
        OK(clReleaseEvent(done));
    }
}

/* The program's own mistakes are reported to it, and do not cost it the winner. */
static void mistakes(void) {
    cl_mem out = buffer(context, 0);
    cl_kernel kernel = clCreateKernel(program, "add", NULL);
    size_t size = 1018;
    REQUIRE(clSetKernelArg(kernel, 9, sizeof out, &out) != CL_SUCCESS);
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL) != CL_SUCCESS);
    set(kernel, buffer(context, 0), buffer(context, 0), 7);
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 4, NULL, (size_t[]){1, 1, 1, 1}, NULL, 0, NULL, NULL) != CL_SUCCESS);
    clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, NULL, 1, &(cl_event){NULL}, NULL); /* PoCL allows it. */
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &(size_t){1 << 20}, 0, NULL, NULL) != CL_SUCCESS);
    launch(queue, set(kernel, out, buffer(context, 0), 7), size);
    report(queue, out, 0, size, 7);
}

static cl_program compile(const char *text, const char *options) {
    cl_program part = clCreateProgramWithSource(context, 1, &text, NULL, NULL);
    OK(clCompileProgram(part, 0, NULL, options, 0, NULL, NULL, NULL, NULL));
    return part;
}

static void run_linked(cl_uint count, const char *options, size_t size) {
    cl_program parts[] = {compile(source, "-I include"), compile("int other(void) { return 1; }", NULL)};
    cl_program whole = clLinkProgram(context, 0, NULL, options, count, parts, NULL, NULL, NULL);
    run(context, queue, whole, size, 7);
    OK(clReleaseProgram(whole));
}

static void linked(void) { run_linked(1, NULL, 1019); }
static void linked_parts(void) { run_linked(2, NULL, 1025); }
static void linked_loosely(void) { run_linked(1, "-cl-fast-relaxed-math", 1026); }

static cl_program through_binary(cl_program from, const char *options) {
    size_t size;
    OK(clGetProgramInfo(from, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(from, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    cl_program loaded = clCreateProgramWithBinary(context, 1, &device, &size, &binary, NULL, NULL);
    OK(clBuildProgram(loaded, 0, NULL, options, NULL, NULL));
    return loaded;
}

static void compiled_again(void) {
    cl_program built = build(context);
    OK(clCompileProgram(built, 0, NULL, "-I include -DOTHER", 0, NULL, NULL, NULL, NULL));
    run(context, queue, through_binary(built, NULL), 1027, 7);
}

static void binary_loosely(void) { run(context, queue, through_binary(program, "-cl-fast-relaxed-math"), 1028, 7); }

static void sets_variable(void) {
    setenv("POCL_EXTRA_BUILD_FLAGS", "-DOTHER", 1);
    cl_program built = build(context);
    unsetenv("POCL_EXTRA_BUILD_FLAGS");
    run(context, queue, built, 1029, 7);
}

static void *look_up(const char *name) {
    cl_platform_id platform;
    OK(clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    return clGetExtensionFunctionAddressForPlatform(platform, name);
}

/* An argument that was a buffer becomes a pointer, by an extension's function. */
static void set_by_extension(void *(*find)(const char *)) {
    clSetKernelArgSVMPointer_type *set_pointer = find("clSetKernelArgMemPointerINTEL");
    int *(*allocate)(cl_context, void *, size_t, cl_uint, cl_int *) = find("clHostMemAllocINTEL");
    int *out = set_pointer && allocate ? allocate(context, NULL, BYTES, 0, &(cl_int){0}) : NULL;
    if (!out) return;
    cl_kernel kernel = add(program, buffer(context, 0), buffer(context, 0), 7);
    OK(set_pointer(kernel, 0, memset(out, 0, BYTES)));
    launch(queue, kernel, 1030);
    OK(clFinish(queue));
    printf("%s %s\n", way, out[5] == 12 ? "original" : "wrong");
}

static void extension(void) { set_by_extension(look_up); }

#ifdef OLD_LOOKUP
static void old_extension(void) { set_by_extension(clGetExtensionFunctionAddress); }
#endif

static void extension_queue(void) {
    clCreateCommandQueueWithProperties_type *create = look_up("clCreateCommandQueueWithPropertiesKHR");
    cl_ulong properties[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0}, end;
    cl_kernel kernel = add(program, buffer(context, 0), buffer(context, 0), 7);
    cl_event done;
    for (int i = 0; create && i < 20; i++) { /* A driver is likely to use the released queue's handle again. */
        OK(clReleaseCommandQueue(clCreateCommandQueue(context, device, 0, NULL)));
        cl_command_queue own = create(context, device, properties, NULL);
        OK(clEnqueueNDRangeKernel(own, kernel, 1, NULL, &(size_t){1031}, NULL, 0, NULL, &done));
        OK(clFinish(own));
        OK(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        OK(clReleaseEvent(done));
        OK(clReleaseCommandQueue(own));
    }
}

static void replayed_queue(void) { clCreateCommandQueue(context, device, CL_QUEUE_RECORDABLE_QCOM, NULL); }

static void foreign_queue(void) {
    cl_command_queue foreign =
        clCreateCommandQueue(clCreateContext(NULL, 1, &device, NULL, NULL, NULL), device, 0, NULL);
    cl_mem out = buffer(context, 0);
    cl_kernel kernel = add(build(context), out, buffer(context, 0), 7);
    REQUIRE(clEnqueueNDRangeKernel(foreign, kernel, 1, NULL, &(size_t){1032}, NULL, 0, NULL, NULL) == INVALID_CONTEXT);
    launch(queue, kernel, 1032);
    report(queue, out, 0, 1032, 7);
}

static void refused(void) {
    cl_event gate = clCreateUserEvent(context, NULL);
    cl_kernel kernel = add(program, buffer(context, 0), buffer(context, 0), 7);
    REQUIRE(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1 << 20}, &(size_t){1 << 20}, 1, &gate, NULL));
    OK(clFinish(queue));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
}

static atomic_bool was_called;

static void await_call(void) {
    while (!atomic_exchange(&was_called, 0)) usleep(1000);
}

static void launch_on_event(cl_event event, cl_int status, void *kernel) {
    (void)event, (void)status;
    launch(queue, kernel, 1033);
    was_called = 1;
}

static void launch_on_release(cl_mem memory, void *kernel) { (void)memory, launch_on_event(NULL, 0, kernel); }

/* Only a launch outside a callback builds the rewrite. */
static void callbacks(void) {
    cl_mem out = buffer(context, 0), spare = buffer(context, 0);
    cl_kernel kernel = add(build(context), out, buffer(context, 0), 7);
    OK(clSetMemObjectDestructorCallback(spare, launch_on_release, kernel));
    OK(clReleaseMemObject(spare));
    await_call();
    report(queue, out, 0, 1033, 7);
    for (int turn = 0; turn < 2; turn++, way = "later_callbacks") {
        cl_event gate = clCreateUserEvent(context, NULL);
        OK(clSetEventCallback(gate, CL_COMPLETE, launch_on_event, kernel));
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        await_call();
        report(queue, out, 0, 1033, 7);
        launch(queue, kernel, 1033);
    }
}

static void launch_natively(void *given) {
    struct {
        cl_kernel kernel;
        int *values;
    } *arguments = given;
    REQUIRE(arguments->values[5] == 5);
    launch_on_event(NULL, 0, arguments->kernel);
}

/* On Intel's runtime, a kernel that is built here writes nothing. */
static void native_kernel(void) {
    cl_mem out = buffer(context, 0), values = buffer(context, 0);
    void *given[] = {add(build(context), out, buffer(context, 0), 7), values};
    cl_command_queue own = clCreateCommandQueue(context, device, 0, NULL);
    const void *place = &given[1];
    if (clEnqueueNativeKernel(own, launch_natively, given, sizeof given, 1, &values, &place, 0, NULL, NULL)) return;
    OK(clFlush(own));
    await_call();
    report(queue, out, 0, 1033, 7);
}

static void ask_status(cl_event event, cl_int status, void *other) {
    (void)event;
    OK(clGetEventInfo(other, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
}

/* Some drivers hold the event's lock during its callback. */
static void asking_callback(void) {
    cl_event gate = clCreateUserEvent(context, NULL), other = clCreateUserEvent(context, NULL), done;
    cl_kernel kernel = add(program, buffer(context, 0), buffer(context, 0), 7);
    OK(clSetUserEventStatus(other, CL_COMPLETE));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1034}, NULL, 1, &gate, &done));
    OK(clSetEventCallback(done, SUBMITTED, ask_status, other));
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clFinish(queue));
}

static void note_end(cl_context ended, void *data) { (void)ended, (void)data, was_called = 1; }

static void ends_context(void) {
    cl_context own = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue on = clCreateCommandQueue(own, device, 0, NULL);
    cl_program built = build(own);
    cl_mem both = buffer(own, 0);
    cl_kernel kernel = add(built, both, both, 7);
    OK(clSetContextDestructorCallback(own, note_end, NULL));
    launch(on, kernel, 1035);
    OK(clReleaseCommandQueue(on));
    OK(clReleaseKernel(kernel));
    OK(clReleaseProgram(built));
    OK(clReleaseMemObject(both));
    OK(clReleaseContext(own));
    await_call();
}

static void starts_child(void) { REQUIRE(system("echo starts_child $OPENCL_LAYERS") == 0); }

static void virtual_memory(void) {
    cl_mem out = buffer(context, 0);
    cl_kernel kernel = add(program, out, out, 7);
    OK(clSetKernelArgSVMPointer(kernel, 0, clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0)));
    launch(queue, kernel, 1020);
    OK(clFinish(queue));
    launch(queue, add(program, out, out, 7), 1021);
    report(queue, out, 0, 1021, 7);
}

static void huge_input(void) {
    cl_mem in = clCreateBuffer(context, 0, 1 << 28, NULL, NULL), out = buffer(context, 0);
    OK(clEnqueueWriteBuffer(queue, in, 1, 0, BYTES, counting, 0, NULL, NULL));
    launch(queue, add(program, out, in, 7), 22);
    report(queue, out, 0, 22, 7);
}

static void many_sizes(void) {
    cl_kernel kernel = add(program, buffer(context, 0), buffer(context, 0), 7);
    for (size_t size = 2000; size < 2300; size++)
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &(size_t){1}, 0, NULL, NULL));
    OK(clFinish(queue));
}

static void unawaited(void) {
    launch(queue, add(program, buffer(context, 0), buffer(context, 0), 7), 1023);
    OK(clFlush(queue));
    usleep(500000);
}

static void killed(void) {
    fflush(stdout);
    raise(SIGKILL);
}

#define WAY(name) \
    { #name, name }
static const struct {
    const char *name;
    void (*run)(void);
} ways[] = {WAY(plain),           WAY(steps),           WAY(two_steps),      WAY(in_place),       WAY(sub_buffers),
            WAY(overlapping),     WAY(offset),          WAY(host_memory),    WAY(local_size),     WAY(user_event),
            WAY(threads),         WAY(devices),         WAY(cloned),         WAY(released),       WAY(cached),
            WAY(image),           WAY(no_host_access),  WAY(profiling),      WAY(mistakes),       WAY(virtual_memory),
            WAY(linked),          WAY(huge_input),      WAY(many_sizes),     WAY(unawaited),      WAY(killed),
            WAY(linked_parts),    WAY(linked_loosely),  WAY(compiled_again), WAY(binary_loosely), WAY(sets_variable),
            WAY(extension),       WAY(extension_queue), WAY(foreign_queue),  WAY(refused),        WAY(callbacks),
            WAY(asking_callback), WAY(ends_context),    WAY(starts_child),   WAY(replayed_queue), WAY(kept_arguments),
            WAY(native_kernel),
#ifdef OLD_LOOKUP
            WAY(old_extension)
#endif
};

int main(int count, char **words) {
    for (int i = 0; i < COUNT; i++) counting[i] = i;
    alarm(150); /* A hang is a failure. */
    pid_t child = getenv("FORK") ? fork() : 0;
    device = find_device();
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    program = build(context);
    for (int word = 1; word < count; word++)
        for (size_t i = 0; i < sizeof ways / sizeof *ways; i++)
            if (strcmp(words[word], way = ways[i].name) == 0) ways[i].run();
    OK(clReleaseProgram(program));
    if (child) waitpid(child, NULL, 0);
    return 0;
}
