#include "twins.h"

#include <stdlib.h>
#include <string.h>

#include "binaries.h"
#include "dispatch.h"
#include "files.h"
#include "launch.h"
#include "settings.h"

void recursive_lock_init(pthread_mutex_t *lock) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

Twin *twins_create(const Place *places, size_t count) {
    Twin *twins = calloc(count + 1, sizeof *twins);
    for (size_t i = 0; twins && i < count; i++) {
        recursive_lock_init(&twins[i].lock);
        twins[i].place = places[i];
    }
    return twins;
}

void twins_free(Twin *twins, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (twins[i].kernel) NEXT(clReleaseKernel, twins[i].kernel);
        arguments_free(twins[i].arguments, twins[i].argument_count);
        pthread_mutex_destroy(&twins[i].lock);
    }
    free(twins);
}

/* Releases the program, which the kernel keeps alive. With a name, the binary is cached under it. */
static cl_kernel build_kernel(cl_program program, cl_device_id device, const TwinSource *source, const char *name) {
    if (!program) return NULL;
    cl_kernel kernel = NULL;
    if (NEXT(clBuildProgram, program, 1, &device, source->options, NULL, NULL) == CL_SUCCESS) {
        Text binary = name ? binary_of(program, device) : (Text){0};
        if (binary.size) cache_write(name, ".twin", &binary);
        text_free(&binary);
        kernel = NEXT(clCreateKernel, program, source->entry, NULL);
    }
    NEXT(clReleaseProgram, program);
    return kernel;
}

static cl_kernel load_or_build(TwinSource *source, cl_context context, const Entry *entry) {
    Digest digest = device_digest(&entry->device_key);
    digest_add(&digest, source->storage.data, source->storage.size);
    DigestName name = digest_name(digest);
    Text binary = cache_read(name.digits, ".twin");
    const unsigned char *bytes = (const unsigned char *)binary.data;
    cl_program program = NULL;
    if (bytes) program = NEXT(clCreateProgramWithBinary, context, 1, &entry->device, &binary.size, &bytes, NULL, NULL);
    cl_kernel kernel = build_kernel(program, entry->device, source, NULL);
    text_free(&binary);
    if (kernel) return kernel;
    program = NEXT(clCreateProgramWithSource, context, 1, &source->text, NULL, NULL);
    return build_kernel(program, entry->device, source, name.digits);
}

static void build_twin(Twin *twin, const Launch *launch) {
    cl_context context;
    TwinSource source = winners_twin(winners_path, twin->place);
    twin->build_was_tried = true;
    twin->argument_count = launch->kernel->argument_count;
    twin->arguments = calloc(twin->argument_count + 1, sizeof *twin->arguments);
    if (source.text && twin->arguments && QUERY(clGetCommandQueueInfo, launch->queue, CL_QUEUE_CONTEXT, context))
        twin->kernel = load_or_build(&source, context, launch->entry);
    text_free(&source.storage);
}

static bool is_already_set(const Argument *last, const Argument *argument) {
    if (last->kind != argument->kind || last->size != argument->size || last->serial != argument->serial) return false;
    if (argument->kind != ARGUMENT_VALUE) return true;
    /* This may be the handle of an object that the layer does not know, and handles are used again. */
    return argument->size != sizeof(void *) && memcmp(last->value.data, argument->value.data, argument->size) == 0;
}

static cl_int set_arguments(Twin *twin, const Launch *launch, bool append_size) {
    clSetKernelArg_type *set = NEXT_FOR(twin->kernel, clSetKernelArg);
    cl_int error = CL_SUCCESS;
    for (cl_uint i = 0; !error && i < twin->argument_count; i++) {
        const Argument *argument = &launch->kernel->arguments[i];
        if (is_already_set(&twin->arguments[i], argument)) continue;
        error = set(twin->kernel, i, argument->size, argument->kind == ARGUMENT_LOCAL ? NULL : argument->value.data);
        if (error)
            argument_forget(&twin->arguments[i]);
        else
            argument_copy(&twin->arguments[i], argument);
    }
    for (cl_uint axis = 0; !error && append_size && axis < launch->axes; axis++) {
        cl_uint size = launch->geometry.size[axis];
        if (twin->appended[axis] != size) error = set(twin->kernel, twin->argument_count + axis, sizeof size, &size);
        twin->appended[axis] = error ? 0 : size;
    }
    return error;
}

cl_int enqueue_twin(Twin *twin, const Launch *launch, const Geometry *geometry, bool append_size) {
    pthread_mutex_lock(&twin->lock);
    if (!twin->build_was_tried) build_twin(twin, launch);
    cl_int error = twin->kernel ? set_arguments(twin, launch, append_size) : CL_BUILD_PROGRAM_FAILURE;
    if (!error) error = enqueue(launch, twin->kernel, geometry);
    pthread_mutex_unlock(&twin->lock);
    return error;
}
