#include "snapshot.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "contents.h"
#include "description.h"
#include "dispatch.h"
#include "events.h"
#include "files.h"

enum { WEIGHT_OF_GUESS = 1 << 26 };

struct Snapshot {
    Slot *group, *slot;
    Text description;
    char *data;
    size_t bytes;
    atomic_bool failed;
    atomic_uint released_reads; /* unfinished ones whose events were given up */
    cl_uint read_count;
    cl_event events[]; /* the reads, then what the program's launch waits for */
};

static _Atomic uint64_t spent_ns, finished_bytes, unfinished_bytes;
static uint64_t start_ns;

__attribute__((constructor)) static void note_start(void) { start_ns = now_ns(); }

static uint64_t allowed_ns(void) { return tally->max_ns + (now_ns() - start_ns) / 100 * tally->percent_of_age; }

bool snapshot_is_affordable(uint64_t bytes) {
    /* The cost so far, starting from a guess of one nanosecond a byte. */
    double ns_per_byte = (double)(spent_ns + WEIGHT_OF_GUESS) / (finished_bytes + WEIGHT_OF_GUESS);
    return spent_ns + (unfinished_bytes + bytes) * ns_per_byte <= allowed_ns();
}

static const size_t corner[3];

/* For memory that the host may not read. */
static cl_int read_through_copy(const Launch *launch, cl_mem memory, Content content, char *target, cl_event *read) {
    cl_command_queue queue = launch->queue;
    cl_context context;
    cl_event copied;
    cl_int error = CL_INVALID_VALUE;
    if (!QUERY(clGetCommandQueueInfo, queue, CL_QUEUE_CONTEXT, context)) return error;
    cl_mem copy = NEXT(clCreateBuffer, context, CL_MEM_READ_WRITE, content.bytes, NULL, &error);
    if (!copy) return error;
    error = content.axes ? NEXT(clEnqueueCopyImageToBuffer, queue, memory, copy, corner, content.shape, 0,
                                launch->wait_count, launch->waits, &copied)
                         : NEXT(clEnqueueCopyBuffer, queue, memory, copy, 0, 0, content.bytes, launch->wait_count,
                                launch->waits, &copied);
    if (!error) {
        error = NEXT(clEnqueueReadBuffer, queue, copy, false, 0, content.bytes, target, 1, &copied, read);
        NEXT(clReleaseEvent, copied);
    }
    NEXT(clReleaseMemObject, copy);
    return error;
}

static cl_int read_memory(const Launch *launch, const Argument *memory, Content content, char *target, cl_event *read) {
    if (!memory->extent.host_can_read) return read_through_copy(launch, memory->handle, content, target, read);
    if (content.axes)
        return NEXT(clEnqueueReadImage, launch->queue, memory->handle, false, corner, content.shape, 0, 0, target,
                    launch->wait_count, launch->waits, read);
    return NEXT(clEnqueueReadBuffer, launch->queue, memory->handle, false, 0, content.bytes, target, launch->wait_count,
                launch->waits, read);
}

Snapshot *snapshot_begin(Launch *launch, Slot *group, Slot *slot, Text description) {
    const Kernel *kernel = launch->kernel;
    size_t bytes = snapshot_bytes(kernel);
    Snapshot *snapshot = calloc(1, sizeof *snapshot + (kernel->argument_count + launch->wait_count) * sizeof(cl_event));
    char *data =
        snapshot ? mmap(NULL, bytes + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (data == MAP_FAILED) {
        slot->snapshot = SNAPSHOT_FAILED;
        text_free(&description);
        free(snapshot);
        return NULL;
    }
    madvise(data, bytes, MADV_HUGEPAGE); /* Faults on small pages cost more than the copy does. */
    *snapshot = (Snapshot){.group = group, .slot = slot, .description = description, .data = data, .bytes = bytes};
    unfinished_bytes += bytes;
    for (cl_uint i = 0; !snapshot->failed && i < kernel->argument_count; i++) {
        if (!is_first_use(kernel, i)) continue;
        Content content = content_of(&kernel->arguments[i]);
        snapshot->failed =
            read_memory(launch, &kernel->arguments[i], content, data, &snapshot->events[snapshot->read_count]);
        snapshot->read_count += !snapshot->failed;
        data += content.bytes;
    }
    if (snapshot->read_count) {
        for (cl_uint i = 0; i < launch->wait_count; i++) snapshot->events[snapshot->read_count + i] = launch->waits[i];
        launch->waits = snapshot->events;
        launch->wait_count += snapshot->read_count;
    }
    return snapshot;
}

static SnapshotState save(const Snapshot *snapshot) {
    if (spent_ns > allowed_ns()) return SNAPSHOT_NO_TIME; /* The disk is slower than was guessed. */
    char path[PATH_MAX];
    uint64_t key = snapshot->slot->key;
    bool saved = !snapshot->failed && group_path(path, key, ".launch") && write_record(path, &snapshot->description) &&
                 group_path(path, key, ".data") && write_file(path, snapshot->data, snapshot->bytes);
    return saved ? SNAPSHOT_SAVED : SNAPSHOT_FAILED;
}

static void note_read(cl_event event, cl_int status, void *data) {
    (void)event;
    Snapshot *snapshot = data;
    if (status != CL_COMPLETE) snapshot->failed = true;
    snapshot->released_reads--;
}

void snapshot_release_events(Snapshot *snapshot) {
    while (snapshot->read_count) {
        cl_event read = snapshot->events[--snapshot->read_count];
        snapshot->released_reads++;
        NEXT(clSetEventCallback, read, CL_COMPLETE, note_read, snapshot);
        NEXT(clReleaseEvent, read);
    }
}

bool snapshot_finish(Snapshot *snapshot, bool wanted) {
    for (cl_uint i = 0; i < snapshot->read_count; i++) {
        cl_int status = event_status(snapshot->events[i]);
        if (status > CL_COMPLETE) return false;
        if (status != CL_COMPLETE) snapshot->failed = true;
    }
    if (snapshot->released_reads) return false;
    uint64_t before_ns = now_ns(), reading_ns = 0;
    for (cl_uint i = 0; i < snapshot->read_count; i++) {
        reading_ns += event_ns(snapshot->events[i]);
        NEXT(clReleaseEvent, snapshot->events[i]);
    }
    SnapshotState state = wanted ? save(snapshot) : SNAPSHOT_NONE;
    if (state != SNAPSHOT_SAVED) {
        snapshot->group->bytes_saved = 0;
        tally->bytes -= snapshot->bytes;
    }
    snapshot->slot->snapshot = state;
    munmap(snapshot->data, snapshot->bytes + 1);
    uint64_t cost_ns = now_ns() - before_ns + reading_ns;
    spent_ns += cost_ns;
    tally->snapshot_ns += cost_ns;
    if (state == SNAPSHOT_SAVED) finished_bytes += snapshot->bytes;
    unfinished_bytes -= snapshot->bytes;
    text_free(&snapshot->description);
    free(snapshot);
    return true;
}
