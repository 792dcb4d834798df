#include "kernels.h"

#include <stdlib.h>
#include <string.h>

#include "callbacks.h"
#include "dispatch.h"

static void destroy_kernel(void *object) {
    Kernel *kernel = object;
    arguments_free(kernel->arguments, kernel->argument_count);
    object_drop(&kernel->program->object);
    pthread_mutex_destroy(&kernel->lock);
    free(kernel);
}

static Kernel *track_kernel(cl_kernel handle, cl_program program_handle) {
    Program *program = handle ? program_hold(program_handle) : NULL;
    if (!program) return NULL;
    size_t name_size = 0;
    NEXT(clGetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME, 0, NULL, &name_size);
    Kernel *kernel = calloc(1, sizeof *kernel + name_size + 1);
    if (!kernel) return object_drop(&program->object), NULL;
    kernel->object = (Object){.kind = OBJECT_KERNEL, .handle = handle, .destroy = destroy_kernel};
    kernel->program = program;
    driver_lock_init(&kernel->lock);
    if (NEXT(clGetKernelInfo, handle, CL_KERNEL_FUNCTION_NAME, name_size, kernel->name, NULL) == CL_SUCCESS &&
        QUERY(clGetKernelInfo, handle, CL_KERNEL_NUM_ARGS, kernel->argument_count))
        kernel->arguments = calloc(kernel->argument_count + 1, sizeof *kernel->arguments);
    if (!kernel->arguments) return destroy_kernel(kernel), NULL;
    return object_track(&kernel->object) ? kernel : NULL;
}

cl_kernel hook_clCreateKernel(cl_program program, const char *name, cl_int *error) {
    cl_kernel handle = NEXT(clCreateKernel, program, name, error);
    track_kernel(handle, program);
    return handle;
}

cl_int hook_clCreateKernelsInProgram(cl_program program, cl_uint capacity, cl_kernel *handles, cl_uint *count_out) {
    cl_uint count = 0, *counted = count_out ? count_out : &count;
    cl_int error = NEXT(clCreateKernelsInProgram, program, capacity, handles, counted);
    for (cl_uint i = 0; error == CL_SUCCESS && handles && i < *counted && i < capacity; i++)
        track_kernel(handles[i], program);
    return error;
}

cl_kernel hook_clCloneKernel(cl_kernel original_handle, cl_int *error) {
    cl_kernel handle = NEXT(clCloneKernel, original_handle, error);
    Kernel *original = object_find(original_handle, OBJECT_KERNEL);
    Kernel *clone = original ? track_kernel(handle, original->program->object.handle) : NULL;
    if (!clone) return handle;
    pthread_mutex_lock(&original->lock);
    clone->has_hidden_state = original->has_hidden_state;
    clone->changes = original->changes;
    for (cl_uint i = 0; i < clone->argument_count; i++) argument_copy(&clone->arguments[i], &original->arguments[i]);
    pthread_mutex_unlock(&original->lock);
    return handle;
}

cl_int hook_clRetainKernel(cl_kernel handle) {
    object_retain(handle);
    return NEXT(clRetainKernel, handle);
}

cl_int hook_clReleaseKernel(cl_kernel handle) {
    object_release(handle);
    return NEXT(clReleaseKernel, handle);
}

static void note_argument(cl_kernel handle, cl_uint index, bool known, size_t size, const void *value) {
    Kernel *kernel = object_find(handle, OBJECT_KERNEL);
    if (!kernel || index >= kernel->argument_count) return;
    Argument *argument = &kernel->arguments[index];
    if (known && argument_equals(argument, size, value)) return;
    pthread_mutex_lock(&kernel->lock);
    if (known)
        argument_set(argument, size, value);
    else
        argument_forget(argument);
    argument->change = ++kernel->changes;
    pthread_mutex_unlock(&kernel->lock);
}

cl_int hook_clSetKernelArg(cl_kernel handle, cl_uint index, size_t size, const void *value) {
    cl_int error = NEXT(clSetKernelArg, handle, index, size, value);
    note_argument(handle, index, error == CL_SUCCESS, size, value);
    return error;
}

void kernel_forget_argument(cl_kernel handle, cl_uint index) { note_argument(handle, index, false, 0, NULL); }

cl_int hook_clSetKernelArgSVMPointer(cl_kernel handle, cl_uint index, const void *pointer) {
    kernel_forget_argument(handle, index);
    return NEXT(clSetKernelArgSVMPointer, handle, index, pointer);
}

void kernel_leave_alone(cl_kernel handle) {
    Kernel *kernel = object_find(handle, OBJECT_KERNEL);
    if (!kernel) return;
    pthread_mutex_lock(&kernel->lock);
    kernel->has_hidden_state = true;
    pthread_mutex_unlock(&kernel->lock);
}

cl_int hook_clSetKernelExecInfo(cl_kernel handle, cl_uint property, size_t size, const void *value) {
    cl_int error = NEXT(clSetKernelExecInfo, handle, property, size, value);
    if (!error) kernel_leave_alone(handle);
    return error;
}

static atomic_bool all_have_hidden_state;

void kernels_leave_alone(void) { all_have_hidden_state = true; }

Entry *kernel_entry(Kernel *kernel, cl_command_queue queue) {
    kernel->has_hidden_state |= all_have_hidden_state | kernel->program->has_changed_under_kernels;
    cl_device_id device = kernel->program->only_device;
    if (!device && !QUERY(clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE, device)) return NULL;
    if (!kernel->entry || kernel->entry->device != device)
        kernel->entry = program_entry(kernel->program, kernel->name, device);
    return kernel->entry;
}
