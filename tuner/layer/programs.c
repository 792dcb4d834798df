#include "programs.h"

#include <stdlib.h>
#include <string.h>

#include "binaries.h"
#include "dispatch.h"
#include "settings.h"
#include "tally.h"

static void destroy_program(void *object) {
    Program *program = object;
    for (Entry *entry; (entry = program->entries); free(entry)) {
        program->entries = entry->next;
        twins_free(entry->twins, entry->winners.twin_count);
        kernel_rules_free(&entry->winners);
    }
    for (Build *build; (build = program->builds); free(build)) {
        program->builds = build->older;
        text_free(&build->source.record);
        text_free(&build->winners);
    }
    text_free(&program->text);
    pthread_mutex_destroy(&program->lock);
    free(program);
}

static Program *track_program(cl_program handle) {
    Program *program = handle ? calloc(1, sizeof *program) : NULL;
    if (!program) return NULL;
    program->object = (Object){.kind = OBJECT_PROGRAM, .handle = handle, .destroy = destroy_program};
    pthread_mutex_init(&program->lock, NULL);
    cl_uint count;
    if (QUERY(clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES, count) && count == 1)
        (void)QUERY(clGetProgramInfo, handle, CL_PROGRAM_DEVICES, program->only_device);
    return object_track(&program->object) ? program : NULL;
}

/* Takes over the source. */
static Build *add_build(Program *program, Source source, cl_uint device_count, const cl_device_id *devices) {
    Build *build = calloc(1, sizeof *build + device_count * sizeof *devices);
    if (build) {
        build->source = source;
        if (*source.digest.digits) build->winners = winners_of_program(winners_path, source.digest.digits);
        build->device_count = device_count;
        if (device_count) memcpy(build->devices, devices, device_count * sizeof *devices);
    } else {
        text_free(&source.record);
    }
    pthread_mutex_lock(&program->lock);
    program->is_ours = build && source_is_ours(&build->source);
    /* Without a note of this build, the older ones can no longer be trusted. */
    for (Build *older = program->builds; !build && older; older = older->older) older->refused = true;
    if (build) build->older = program->builds, program->builds = build;
    pthread_mutex_unlock(&program->lock);
    return build;
}

static const Build *build_for(const Program *program, cl_device_id device) {
    for (const Build *build = program->builds; build; build = build->older) {
        bool covers = build->device_count == 0;
        for (cl_uint i = 0; i < build->device_count; i++) covers |= build->devices[i] == device;
        if (covers && !build->refused) return build;
    }
    return NULL;
}

cl_program hook_clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                          const size_t *lengths, cl_int *error) {
    cl_program handle = NEXT(clCreateProgramWithSource, context, count, strings, lengths, error);
    Program *program = track_program(handle);
    if (!program) return handle;
    for (cl_uint i = 0; i < count; i++) {
        size_t size = lengths && lengths[i] ? lengths[i] : strlen(strings[i]);
        while (size && strings[i][size - 1] == '\0') size--;
        text_add(&program->text, strings[i], size);
    }
    if (program->text.failed) text_free(&program->text);
    return handle;
}

cl_program hook_clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                          const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                          cl_int *error) {
    cl_program handle = NEXT(clCreateProgramWithBinary, context, count, devices, sizes, binaries, statuses, error);
    Program *program = track_program(handle);
    for (cl_uint i = 0; program && i < count; i++) {
        DigestName name = binary_name(binaries[i], sizes[i]);
        Build *build = add_build(program, source_of_binary(name), 1, &devices[i]);
        if (build && !*build->source.digest.digits) build->winners = winners_of_binary(winners_path, name.digits);
    }
    return handle;
}

/* The program's cache may be off for this run, and hold this very binary from an earlier one. PoCL compiles much more
 * when it is asked for a binary, and gives another one each time. */
static void remember_own_binary(const Program *program, const Build *build) {
    DeviceKey key;
    if (!program->only_device || !device_key(program->only_device, &key)) return;
    if (strcmp(key.names[PLATFORM_NAME], "Portable Computing Language") == 0) return;
    Text binary = binary_of(program->object.handle, program->only_device);
    if (binary.size) source_remember(&build->source, binary.data, binary.size);
    text_free(&binary);
}

cl_int hook_clBuildProgram(cl_program handle, cl_uint count, const cl_device_id *devices, const char *options,
                           void (*notify)(cl_program, void *), void *data) {
    /* The note comes first, since `notify` may already launch kernels. */
    Program *program = object_find(handle, OBJECT_PROGRAM);
    Build *build = NULL;
    if (program && program->text.data)
        build = add_build(program, source_of_text(&program->text, options), devices ? count : 0, devices);
    if (build) object_hold(&program->object);
    cl_int error = NEXT(clBuildProgram, handle, count, devices, options, notify, data);
    if (!build) return error;
    pthread_mutex_lock(&program->lock);
    build->refused = error != CL_SUCCESS && error != CL_BUILD_PROGRAM_FAILURE;
    pthread_mutex_unlock(&program->lock);
    if (error == CL_SUCCESS && !notify && tally_is_timing() && !program->is_ours) remember_own_binary(program, build);
    object_drop(&program->object);
    return error;
}

static void remember_binaries(Program *program, unsigned char *const *binaries, size_t capacity) {
    cl_device_id devices[MAX_DEVICES];
    size_t sizes[MAX_DEVICES], count = binary_sizes(program->object.handle, devices, sizes);
    if (count > capacity) return;
    pthread_mutex_lock(&program->lock);
    for (cl_uint i = 0; i < count; i++) {
        const Build *build = build_for(program, devices[i]);
        if (build && binaries[i] && sizes[i]) source_remember(&build->source, binaries[i], sizes[i]);
    }
    pthread_mutex_unlock(&program->lock);
}

cl_int hook_clGetProgramInfo(cl_program handle, cl_uint property, size_t capacity, void *value, size_t *size) {
    cl_int error = NEXT(clGetProgramInfo, handle, property, capacity, value, size);
    Program *program = object_find(handle, OBJECT_PROGRAM);
    if (program && error == CL_SUCCESS && property == CL_PROGRAM_BINARIES && value)
        remember_binaries(program, value, capacity / sizeof(unsigned char *));
    return error;
}

cl_int hook_clRetainProgram(cl_program handle) {
    object_retain(handle);
    return NEXT(clRetainProgram, handle);
}

cl_int hook_clReleaseProgram(cl_program handle) {
    object_release(handle);
    return NEXT(clReleaseProgram, handle);
}

Program *program_hold(cl_program handle) {
    Program *program = object_find(handle, OBJECT_PROGRAM);
    /* A program that was linked, or made from an intermediate language, still has its share of the time. */
    if (!program && tally && (program = track_program(handle))) {
        object_hold(&program->object);
        object_release(handle);
        return program;
    }
    if (!program || program->is_ours) return NULL;
    bool needed = tally;
    pthread_mutex_lock(&program->lock);
    for (const Build *build = program->builds; build; build = build->older) needed |= build->winners.data != NULL;
    pthread_mutex_unlock(&program->lock);
    if (needed) object_hold(&program->object);
    return needed ? program : NULL;
}

static Entry *add_entry(Program *program, const Build *build, const char *kernel, cl_device_id device) {
    Entry *entry = calloc(1, sizeof *entry + strlen(kernel) + 1);
    if (!entry || !device_key(device, &entry->device_key)) return free(entry), NULL;
    entry->build = build;
    entry->device = device;
    strcpy(entry->name, kernel);
    Digest digest = device_digest(&entry->device_key);
    digest_add_string(&digest, kernel);
    digest_add_string(&digest, build ? build->source.digest.digits : "");
    entry->key = digest.low;
    if (build) entry->winners = winners_of_kernel(&build->winners, &entry->device_key, kernel);
    entry->twins = twins_create(entry->winners.twins, entry->winners.twin_count);
    if (!entry->twins) kernel_rules_free(&entry->winners);
    entry->next = program->entries;
    return program->entries = entry;
}

Entry *program_entry(Program *program, const char *kernel, cl_device_id device) {
    pthread_mutex_lock(&program->lock);
    const Build *build = build_for(program, device);
    Entry *entry = program->entries;
    while (entry && (entry->build != build || entry->device != device || strcmp(entry->name, kernel) != 0))
        entry = entry->next;
    if (!entry) entry = add_entry(program, build, kernel, device);
    pthread_mutex_unlock(&program->lock);
    return entry;
}
