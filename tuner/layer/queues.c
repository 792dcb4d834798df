#include "queues.h"

#include <stdlib.h>
#include <string.h>

#include "dispatch.h"
#include "kernels.h"
#include "tally.h"

enum { MAX_PROPERTIES = 32 };

/* Its events may outlive a queue, so it stays tracked until its handle is used again. */
typedef struct {
    Object object;
    atomic_uint references;
    atomic_bool hides_profiling;
    size_t property_count;
    cl_ulong properties[MAX_PROPERTIES]; /* as the program gave them */
} Queue;

static atomic_bool some_are_unknown;

void queues_may_be_unknown(void) { some_are_unknown = true; }

static cl_command_queue track(cl_command_queue handle, bool hides_profiling, const cl_ulong *properties, size_t count) {
    if (!handle || !tally) return handle;
    Queue *queue = object_find(handle, OBJECT_QUEUE);
    if (!queue) {
        if (!(queue = calloc(1, sizeof *queue))) return handle;
        queue->object = (Object){.kind = OBJECT_QUEUE, .handle = handle, .destroy = free};
        if (!object_track(&queue->object)) return handle;
    }
    queue->property_count = count;
    if (count) memcpy(queue->properties, properties, count * sizeof *properties);
    queue->hides_profiling = hides_profiling;
    queue->references = 1;
    return handle;
}

/* Null unless the layer hides this queue's profiling. */
static Queue *hidden(cl_command_queue handle) {
    Queue *queue = object_find(handle, OBJECT_QUEUE);
    /* The handle of a released queue may by now be that of an unknown one. */
    return queue && queue->hides_profiling && (queue->references || !some_are_unknown) ? queue : NULL;
}

static bool needs_profiling(cl_ulong flags) {
    return tally && !(flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_RECORDABLE_QCOM));
}

/* Qualcomm's driver replays the launches of such a queue with other sizes and arguments, which no rule would check. */
static void check_for_replays(cl_ulong flags) {
    if (flags & CL_QUEUE_RECORDABLE_QCOM) kernels_leave_alone();
}

cl_command_queue hook_clCreateCommandQueue(cl_context context, cl_device_id device, cl_ulong flags, cl_int *error) {
    check_for_replays(flags);
    cl_command_queue handle = NULL;
    if (needs_profiling(flags))
        handle = NEXT(clCreateCommandQueue, context, device, flags | CL_QUEUE_PROFILING_ENABLE, error);
    if (handle) return track(handle, true, NULL, 0);
    return track(NEXT(clCreateCommandQueue, context, device, flags, error), false, NULL, 0);
}

cl_command_queue hook_clCreateCommandQueueWithProperties(cl_context context, cl_device_id device,
                                                         const cl_ulong *properties, cl_int *error) {
    cl_ulong changed[MAX_PROPERTIES + 2] = {0}, *flags = NULL;
    size_t count = 0;
    for (; properties && properties[count] && count + 2 < MAX_PROPERTIES; count += 2) {
        memcpy(&changed[count], &properties[count], 2 * sizeof *changed);
        if (properties[count] == CL_QUEUE_PROPERTIES) flags = &changed[count + 1];
    }
    if (!flags) changed[count] = CL_QUEUE_PROPERTIES, flags = &changed[count + 1];
    check_for_replays(*flags);
    cl_command_queue handle = NULL;
    if (needs_profiling(*flags) && !(properties && properties[count])) {
        *flags |= CL_QUEUE_PROFILING_ENABLE;
        handle = NEXT(clCreateCommandQueueWithProperties, context, device, changed, error);
    }
    if (handle) return track(handle, true, properties, properties ? count + 1 : 0);
    return track(NEXT(clCreateCommandQueueWithProperties, context, device, properties, error), false, NULL, 0);
}

cl_int hook_clSetCommandQueueProperty(cl_command_queue handle, cl_ulong flags, cl_uint enable, cl_ulong *old_flags) {
    cl_int error = NEXT(clSetCommandQueueProperty, handle, flags, enable, old_flags);
    Queue *queue = error ? NULL : hidden(handle);
    if (queue && old_flags) *old_flags &= ~CL_QUEUE_PROFILING_ENABLE;
    if (queue && flags & CL_QUEUE_PROFILING_ENABLE) queue->hides_profiling = false;
    return error;
}

cl_int hook_clRetainCommandQueue(cl_command_queue handle) {
    Queue *queue = object_find(handle, OBJECT_QUEUE);
    if (queue && queue->references) queue->references++;
    return NEXT(clRetainCommandQueue, handle);
}

bool queue_release(cl_command_queue handle) {
    Queue *queue = object_find(handle, OBJECT_QUEUE);
    return !queue || !queue->references || --queue->references == 0;
}

cl_int hook_clGetCommandQueueInfo(cl_command_queue handle, cl_uint property, size_t capacity, void *value,
                                  size_t *size_out) {
    const Queue *queue = hidden(handle);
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
    if (tally && QUERY(clGetEventInfo, event, CL_EVENT_COMMAND_QUEUE, queue) && hidden(queue))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    return NEXT(clGetEventProfilingInfo, event, property, capacity, value, size);
}
