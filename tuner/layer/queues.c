/* Timing needs queues with profiling. Where the program did not ask for it, the layer turns it on and hides that. */
#include <stdlib.h>
#include <string.h>

#include "dispatch.h"
#include "pending.h"

enum { MAX_PROPERTIES = 32 };

/* Only a queue whose profiling is hidden is tracked. Its events may outlive it, so it is forgotten only when its
 * handle is used again. */
typedef struct {
    Object object;
    size_t property_count;
    cl_ulong properties[MAX_PROPERTIES]; /* as the program gave them */
} Queue;

static cl_command_queue forget_earlier(cl_command_queue handle) {
    if (object_find(handle, OBJECT_QUEUE)) object_release(handle);
    return handle;
}

static cl_command_queue hide_profiling(cl_command_queue handle, const cl_ulong *properties, size_t count) {
    Queue *queue = calloc(1, sizeof *queue);
    if (!queue) return handle;
    queue->object = (Object){.kind = OBJECT_QUEUE, .handle = forget_earlier(handle), .destroy = free};
    queue->property_count = count;
    if (count) memcpy(queue->properties, properties, count * sizeof *properties);
    object_track(&queue->object);
    return handle;
}

static bool needs_profiling(cl_ulong flags) {
    return tally_is_timing() && !(flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE));
}

cl_command_queue hook_clCreateCommandQueue(cl_context context, cl_device_id device, cl_ulong flags, cl_int *error) {
    cl_command_queue handle = NULL;
    if (needs_profiling(flags))
        handle = NEXT(clCreateCommandQueue, context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);
    if (handle) return hide_profiling(handle, NULL, 0);
    return forget_earlier(NEXT(clCreateCommandQueue, context, device, flags, error));
}

cl_command_queue hook_clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                         const cl_ulong *properties, cl_int *error) {
    cl_ulong changed[MAX_PROPERTIES + 2] = {CL_QUEUE_PROPERTIES}, flags = 0;
    size_t given = 0, count = 2;
    for (; properties && properties[given] && given + 2 < MAX_PROPERTIES; given += 2) {
        if (properties[given] == CL_QUEUE_PROPERTIES)
            flags = properties[given + 1];
        else
            changed[count++] = properties[given], changed[count++] = properties[given + 1];
    }
    changed[1] = flags | CL_QUEUE_PROFILING_ENABLE;
    cl_command_queue handle = NULL;
    if (needs_profiling(flags) && !(properties && properties[given]))
        handle = NEXT(clCreateCommandQueueWithProperties, context, device, changed, error);
    if (handle) return hide_profiling(handle, properties, properties ? given + 1 : 0);
    return forget_earlier(NEXT(clCreateCommandQueueWithProperties, context, device, properties, error));
}

cl_int hook_clGetCommandQueueInfo(cl_command_queue handle, cl_uint property, size_t capacity, void *value,
                                  size_t *size_out) {
    const Queue *queue = object_find(handle, OBJECT_QUEUE);
    if (queue && property == CL_QUEUE_PROPERTIES_ARRAY) {
        size_t size = queue->property_count * sizeof *queue->properties;
        cl_int error = NEXT(clGetCommandQueueInfo, handle, property, 0, NULL, &(size_t){0});
        if (error || (value && capacity < size)) return error ? error : CL_INVALID_VALUE;
        if (value) memcpy(value, queue->properties, size);
        if (size_out) *size_out = size;
        return CL_SUCCESS;
    }
    cl_int error = NEXT(clGetCommandQueueInfo, handle, property, capacity, value, size_out);
    if (queue && !error && value && property == CL_QUEUE_PROPERTIES) *(cl_ulong *)value &= ~CL_QUEUE_PROFILING_ENABLE;
    return error;
}

cl_int hook_clGetEventProfilingInfo(cl_event event, cl_uint property, size_t capacity, void *value, size_t *size) {
    cl_command_queue queue;
    if (tally_is_timing() && QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) &&
        object_find(queue, OBJECT_QUEUE))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return NEXT(clGetEventProfilingInfo, event, property, capacity, value, size);
}

cl_int hook_clReleaseCommandQueue(cl_command_queue handle) {
    pending_collect();
    return NEXT(clReleaseCommandQueue, handle);
}
