#include "callbacks.h"

#include <stdlib.h>
#include <string.h>

#include "dispatch.h"

typedef struct {
    Function function;
    void *data;
} Callback;

static _Thread_local unsigned depth;

bool is_in_callback(void) { return depth; }

void driver_lock_init(pthread_mutex_t *lock) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

bool driver_lock_take(pthread_mutex_t *lock) {
    return pthread_mutex_trylock(lock) == 0 || (!depth && pthread_mutex_lock(lock) == 0);
}

/* Null if there is no function, or no memory. The driver then gets the call as it was made. */
static Callback *remember(Function function, void *data) {
    Callback *callback = function ? malloc(sizeof *callback) : NULL;
    if (callback) *callback = (Callback){function, data};
    return callback;
}

static cl_int forget_if_refused(Callback *callback, cl_int error) {
    if (error) free(callback);
    return error;
}

#define RUN(callback, type, ...) \
    (depth++, ((type)((Callback *)callback)->function)(__VA_ARGS__, ((Callback *)callback)->data), depth--)

/* Its note is never freed, since OpenCL says neither whether a failed build calls back, nor how often. */
static void on_build(cl_program program, void *callback) { RUN(callback, void (*)(cl_program, void *), program); }

BuildCallback watched_build_callback(void (*function)(cl_program, void *), void *data) {
    Callback *callback = remember((Function)function, data);
    return callback ? (BuildCallback){on_build, callback} : (BuildCallback){function, data};
}

static void on_event(cl_event event, cl_int status, void *callback) {
    RUN(callback, void (*)(cl_event, cl_int, void *), event, status);
    free(callback);
}

cl_int hook_clSetEventCallback(cl_event event, cl_int status, void (*function)(cl_event, cl_int, void *), void *data) {
    Callback *callback = remember((Function)function, data);
    if (!callback) return NEXT(clSetEventCallback, event, status, function, data);
    return forget_if_refused(callback, NEXT(clSetEventCallback, event, status, on_event, callback));
}

static void on_free(cl_command_queue queue, cl_uint count, void **pointers, void *callback) {
    RUN(callback, void (*)(cl_command_queue, cl_uint, void **, void *), queue, count, pointers);
    free(callback);
}

cl_int hook_clEnqueueSVMFree(cl_command_queue queue, cl_uint count, void **pointers,
                             void (*function)(cl_command_queue, cl_uint, void **, void *), void *data,
                             cl_uint wait_count, const cl_event *waits, cl_event *event) {
    Callback *callback = remember((Function)function, data);
    if (!callback) return NEXT(clEnqueueSVMFree, queue, count, pointers, function, data, wait_count, waits, event);
    cl_int error = NEXT(clEnqueueSVMFree, queue, count, pointers, on_free, callback, wait_count, waits, event);
    return forget_if_refused(callback, error);
}

/* The driver copies a native kernel's arguments, so the program's function travels in front of them. */
typedef struct {
    void (*function)(void *);
    size_t size;
    char arguments[];
} NativeCall;

static void on_native_kernel(void *data) {
    NativeCall *call = data;
    depth++;
    call->function(call->size ? call->arguments : NULL);
    depth--;
}

cl_int hook_clEnqueueNativeKernel(cl_command_queue queue, void (*function)(void *), void *arguments, size_t size,
                                  cl_uint count, const cl_mem *buffers, const void **places, cl_uint wait_count,
                                  const cl_event *waits, cl_event *event) {
    bool is_valid = function && !arguments == !size && !places == !count && (arguments || !count);
    NativeCall *call = is_valid ? malloc(sizeof *call + size) : NULL;
    const void **moved = call && count ? calloc(count, sizeof *moved) : NULL;
    if (call && !moved == !count) {
        *call = (NativeCall){function, size};
        if (size) memcpy(call->arguments, arguments, size);
        for (cl_uint i = 0; i < count; i++) moved[i] = call->arguments + ((const char *)places[i] - (char *)arguments);
        function = on_native_kernel, arguments = call, size += sizeof *call, places = moved;
    }
    cl_int error =
        NEXT(clEnqueueNativeKernel, queue, function, arguments, size, count, buffers, places, wait_count, waits, event);
    free(moved);
    free(call);
    return error;
}

#define DESTRUCTOR_HOOK(name, type) \
    static void on_end_of_##type(type object, void *callback) { \
        RUN(callback, void (*)(type, void *), object); \
        free(callback); \
    } \
    cl_int hook_##name(type object, void (*function)(type, void *), void *data) { \
        Callback *callback = remember((Function)function, data); \
        if (!callback) return NEXT(name, object, function, data); \
        return forget_if_refused(callback, NEXT(name, object, on_end_of_##type, callback)); \
    }

DESTRUCTOR_HOOK(clSetMemObjectDestructorCallback, cl_mem)
DESTRUCTOR_HOOK(clSetProgramReleaseCallback, cl_program)
DESTRUCTOR_HOOK(clSetContextDestructorCallback, cl_context)
