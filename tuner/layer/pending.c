#include "pending.h"

#include <stdlib.h>

#include "callbacks.h"
#include "dispatch.h"
#include "events.h"
#include "queues.h"

enum { MAX_PENDING = 4096, MAX_UNFINISHED_CHECKS = 8 };

typedef struct Pending {
    struct Pending *next;
    cl_command_queue queue;
    Snapshot *snapshot; /* or else a launch */
    bool wanted;
    cl_event event;
    Slot *slot;
    uint64_t weight;
    bool is_first;
} Pending;

/* The lock is never held while the driver is called. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Pending *oldest, *newest;
static atomic_uint count;

static void take_lock(void) { pthread_mutex_lock(&lock); }
static void give_lock(void) { pthread_mutex_unlock(&lock); }

static void forget_the_parents(void) {
    oldest = newest = NULL;
    count = 0;
    give_lock();
}

__attribute__((constructor)) static void survive_forks(void) {
    pthread_atfork(take_lock, give_lock, forget_the_parents);
}

static bool add(Pending content) {
    Pending *pending = malloc(sizeof *pending);
    if (!pending) return false;
    *pending = content;
    take_lock();
    *(newest ? &newest->next : &oldest) = pending;
    newest = pending;
    count++;
    give_lock();
    return true;
}

void pending_add_launch(const Launch *launch, bool is_ours, Slot *slot, uint64_t weight, bool is_first) {
    Pending pending = {
        .queue = launch->queue, .event = *launch->event, .slot = slot, .weight = weight, .is_first = is_first};
    if (!is_ours && NEXT(clRetainEvent, pending.event) != CL_SUCCESS) return;
    bool has_room = is_first || count < MAX_PENDING;
    if (!has_room || !add(pending)) NEXT(clReleaseEvent, pending.event);
}

void pending_add_snapshot(const Launch *launch, Snapshot *snapshot, bool wanted) {
    add((Pending){.queue = launch->queue, .snapshot = snapshot, .wanted = wanted});
}

/* Gives up the events, which would keep their context alive. Tells whether nothing is left to do. */
static bool release_events(const Pending *pending) {
    if (pending->snapshot)
        snapshot_release_events(pending->snapshot);
    else
        NEXT(clReleaseEvent, pending->event);
    return !pending->snapshot;
}

static bool finish(const Pending *pending) {
    if (pending->snapshot) return snapshot_finish(pending->snapshot, pending->wanted);
    cl_int status = event_status(pending->event);
    if (status > CL_COMPLETE) return false;
    uint64_t ns = status == CL_COMPLETE ? event_ns(pending->event) : 0;
    if (ns && pending->is_first) pending->slot->first_ns = ns;
    if (ns && !pending->is_first) {
        pending->slot->timed_ns += ns * pending->weight;
        pending->slot->timed += pending->weight;
    }
    NEXT(clReleaseEvent, pending->event);
    return true;
}

/* Finishes what has ended, and keeps no event of a queue that is being released. */
static void collect(unsigned max_unfinished, cl_command_queue released) {
    bool may_ask = !is_in_callback();
    if (!count || (!may_ask && !released)) return;
    take_lock();
    Pending *first = oldest, *last = newest, *previous = NULL;
    oldest = newest = NULL;
    give_lock();
    for (Pending **link = &first, *pending; (pending = *link) && max_unfinished;) {
        if ((may_ask && finish(pending)) || (pending->queue == released && release_events(pending))) {
            *link = pending->next;
            if (pending == last) last = previous;
            count--;
            free(pending);
        } else {
            previous = pending;
            link = &pending->next;
            max_unfinished--;
        }
    }
    if (!first) return;
    take_lock();
    last->next = oldest;
    oldest = first;
    if (!newest) newest = last;
    give_lock();
}

void pending_collect(void) { collect(MAX_UNFINISHED_CHECKS, NULL); }

cl_int hook_clReleaseCommandQueue(cl_command_queue queue) {
    if (queue_release(queue))
        collect(UINT32_MAX, queue);
    else
        pending_collect();
    return NEXT(clReleaseCommandQueue, queue);
}

cl_int hook_clFinish(cl_command_queue queue) {
    cl_int error = NEXT(clFinish, queue);
    collect(MAX_PENDING, NULL);
    return error;
}

cl_int hook_clWaitForEvents(cl_uint event_count, const cl_event *events) {
    cl_int error = NEXT_FOR(event_count && events ? events[0] : NULL, clWaitForEvents)(event_count, events);
    pending_collect();
    return error;
}

cl_int hook_clGetEventInfo(cl_event event, cl_uint property, size_t capacity, void *value, size_t *size) {
    cl_int error = NEXT(clGetEventInfo, event, property, capacity, value, size);
    if (!error && property == CL_EVENT_COMMAND_EXECUTION_STATUS && value && *(cl_int *)value == CL_COMPLETE)
        pending_collect();
    return error;
}

cl_int hook_clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocking, size_t offset, size_t size,
                                void *host, cl_uint wait_count, const cl_event *waits, cl_event *event) {
    cl_int error = NEXT(clEnqueueReadBuffer, queue, buffer, blocking, offset, size, host, wait_count, waits, event);
    if (blocking) pending_collect();
    return error;
}

cl_int hook_clEnqueueReadBufferRect(cl_command_queue queue, cl_mem buffer, cl_uint blocking, const size_t *origin,
                                    const size_t *host_origin, const size_t *region, size_t row_pitch,
                                    size_t slice_pitch, size_t host_row_pitch, size_t host_slice_pitch, void *host,
                                    cl_uint wait_count, const cl_event *waits, cl_event *event) {
    cl_int error = NEXT(clEnqueueReadBufferRect, queue, buffer, blocking, origin, host_origin, region, row_pitch,
                        slice_pitch, host_row_pitch, host_slice_pitch, host, wait_count, waits, event);
    if (blocking) pending_collect();
    return error;
}

cl_int hook_clEnqueueReadImage(cl_command_queue queue, cl_mem image, cl_uint blocking, const size_t *origin,
                               const size_t *region, size_t row_pitch, size_t slice_pitch, void *host,
                               cl_uint wait_count, const cl_event *waits, cl_event *event) {
    cl_int error = NEXT(clEnqueueReadImage, queue, image, blocking, origin, region, row_pitch, slice_pitch, host,
                        wait_count, waits, event);
    if (blocking) pending_collect();
    return error;
}

void *hook_clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_uint blocking, cl_ulong flags, size_t offset,
                              size_t size, cl_uint wait_count, const cl_event *waits, cl_event *event, cl_int *error) {
    void *host =
        NEXT(clEnqueueMapBuffer, queue, buffer, blocking, flags, offset, size, wait_count, waits, event, error);
    if (blocking) pending_collect();
    return host;
}

void *hook_clEnqueueMapImage(cl_command_queue queue, cl_mem image, cl_uint blocking, cl_ulong flags,
                             const size_t *origin, const size_t *region, size_t *row_pitch, size_t *slice_pitch,
                             cl_uint wait_count, const cl_event *waits, cl_event *event, cl_int *error) {
    void *host = NEXT(clEnqueueMapImage, queue, image, blocking, flags, origin, region, row_pitch, slice_pitch,
                      wait_count, waits, event, error);
    if (blocking) pending_collect();
    return host;
}
