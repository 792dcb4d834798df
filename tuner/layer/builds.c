/* Follows every call that makes or changes a program's code, so that each kernel has the source that it runs. */
#include <stdlib.h>
#include <string.h>

#include "binaries.h"
#include "build_variables.h"
#include "callbacks.h"
#include "callers.h"
#include "dispatch.h"
#include "options.h"
#include "programs.h"
#include "settings.h"
#include "tally.h"

#define NO_SOURCE "there is no source: "

typedef void Notify(cl_program, void *);

/* One call that builds a program for these devices, or for all if they are null. */
typedef struct {
    Program *program;
    cl_uint count;
    const cl_device_id *devices;
    uint64_t number;
    bool has_kernels; /* OpenCL forbids such a build, but some drivers carry it out. */
} Call;

/* Takes over the source. The reason counts only if the source is not known. */
static Build *add_build(Call call, Source source, const char *reason) {
    Program *program = call.program;
    cl_uint count = call.devices ? call.count : 0;
    if (build_variables_changed() && !source.is_ours) {
        text_free(&source.record);
        source = (Source){0};
        reason = "the program changes its driver's variables for build options while it runs";
    }
    Build *build = calloc(1, sizeof *build + count * sizeof *call.devices);
    if (build) {
        bool is_known = *source.digest.digits;
        *build = (Build){.source = source, .call = call.number, .device_count = count};
        if (!is_known || (tally_is_saving() && !source.record.data)) build->why_no_source = reason;
        if (is_known && !source.is_ours) build->winners = winners_of_program(winners_path, source.digest.digits);
        if (count) memcpy(build->devices, call.devices, count * sizeof *call.devices);
    } else {
        text_free(&source.record);
    }
    pthread_mutex_lock(&program->lock);
    program->is_ours = source.is_ours;
    /* Without a note of this build, the older ones can no longer be trusted. */
    for (Build *older = program->builds; !build && older; older = older->older) older->refused = true;
    if (build) build->older = program->builds, program->builds = build;
    pthread_mutex_unlock(&program->lock);
    return build;
}

cl_program hook_clCreateProgramWithSource(cl_context context, cl_uint count, const char **strings,
                                          const size_t *lengths, cl_int *error) {
    cl_program handle = NEXT(clCreateProgramWithSource, context, count, strings, lengths, error);
    Program *program = program_track(handle);
    if (!program) return handle;
    for (cl_uint i = 0; i < count; i++) {
        size_t size = lengths && lengths[i] ? lengths[i] : strlen(strings[i]);
        while (size && strings[i][size - 1] == '\0') size--;
        text_add(&program->text, strings[i], size);
    }
    if (program->text.failed) text_free(&program->text);
    return handle;
}

/* Whether refusing this binary would bring its source to light, at no risk to the program. */
static bool is_worth_refusing(const unsigned char *binary, size_t size) {
    if (!tally_is_saving() || build_variables_changed() || !caller_can_compile_again()) return false;
    Source source = source_of_binary(binary_name(binary_digest(binary, size), 0), true);
    bool is_unknown = !source.record.data && !source.cannot_be_followed;
    text_free(&source.record);
    return is_unknown;
}

cl_program hook_clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                          const size_t *sizes, const unsigned char **binaries, cl_int *statuses,
                                          cl_int *error) {
    if (count == 1 && sizes && binaries && *binaries && is_worth_refusing(*binaries, *sizes)) {
        if (statuses) *statuses = CL_INVALID_BINARY;
        if (error) *error = CL_INVALID_BINARY;
        return NULL;
    }
    cl_program handle = NEXT(clCreateProgramWithBinary, context, count, devices, sizes, binaries, statuses, error);
    Program *program = program_track(handle);
    if (!program || !(program->binaries = calloc(count, sizeof *program->binaries))) return handle;
    for (cl_uint i = 0; i < count; i++) {
        program->binaries[i].device = devices[i];
        program->binaries[i].digest = binary_digest(binaries[i], sizes[i]);
    }
    program->binary_count = count;
    return handle;
}

static void add_binary_build(Call call, Digest binary, const char *options) {
    DigestName name = binary_name(binary, late_options(options));
    Source source = source_of_binary(name, tally_is_saving());
    const char *reason = NO_SOURCE "its program came from a binary";
    if (source.cannot_be_followed) reason = NO_SOURCE "its binary is only a part, or was linked from several";
    if (!*source.digest.digits && late_options(options) &&
        *source_of_binary(binary_name(binary, 0), false).digest.digits)
        reason = "its binary is built with other options than its source was";
    Build *build = add_build(call, source, reason);
    if (build && !*source.digest.digits && !build_variables_changed())
        build->winners = winners_of_binary(winners_path, name.digits);
}

static bool is_listed(cl_device_id device, cl_uint count, const cl_device_id *devices) {
    for (cl_uint i = 0; devices && i < count; i++)
        if (devices[i] == device) return true;
    return !devices;
}

/* Notes a build before it runs, since its callback may already launch kernels. */
static Call begin_build(cl_program handle, cl_uint count, const cl_device_id *devices, const char *options) {
    static _Atomic uint64_t calls;
    Program *program = object_find(handle, OBJECT_PROGRAM);
    Call call = {program, count, devices, ++calls, program && program->object.dependents};
    if (!program) return call;
    object_hold(&program->object);
    for (cl_uint i = 0; i < program->binary_count; i++)
        if (is_listed(program->binaries[i].device, count, devices))
            add_binary_build((Call){program, 1, &program->binaries[i].device, .number = call.number},
                             program->binaries[i].digest, options);
    if (program->binary_count) return call;
    Source source = program->text.data ? source_of_text(&program->text, options) : (Source){0};
    add_build(call, source, NO_SOURCE "lwstune cannot follow how its program was made");
    return call;
}

static void end_build(Call call, cl_int error, bool is_object) {
    if (!call.program) return;
    pthread_mutex_lock(&call.program->lock);
    for (Build *build = call.program->builds; build; build = build->older) {
        if (build->call != call.number) continue;
        build->is_object = is_object;
        build->has_failed = error == CL_BUILD_PROGRAM_FAILURE || error == CL_COMPILE_PROGRAM_FAILURE;
        build->refused |= error && !build->has_failed;
        if (call.has_kernels && !build->refused) call.program->has_changed_under_kernels = true;
    }
    pthread_mutex_unlock(&call.program->lock);
    object_drop(&call.program->object);
}

/* The program's cache may be off for this run, and hold this very binary from an earlier one. PoCL compiles much more
 * when it is asked for a binary, and gives another one each time. */
static void remember_own_binary(const Program *program) {
    DeviceKey key;
    if (!tally_is_saving() || program->is_ours || program->binary_count || !program->builds) return;
    if (!program->only_device || !device_key(program->only_device, &key)) return;
    if (strcmp(key.names[PLATFORM_NAME], "Portable Computing Language") == 0) return;
    Text binary = binary_of(program->object.handle, program->only_device);
    if (binary.size) source_remember(&program->builds->source, binary.data, binary.size);
    text_free(&binary);
}

cl_int hook_clBuildProgram(cl_program handle, cl_uint count, const cl_device_id *devices, const char *options,
                           Notify *notify, void *data) {
    Text storage = {0};
    Call call = begin_build(handle, count, devices, options = without_cache_word(options, &storage));
    BuildCallback callback = watched_build_callback(notify, data);
    uint64_t start_ns = now_ns();
    cl_int error = NEXT(clBuildProgram, handle, count, devices, options, callback.function, callback.data);
    if (call.program && !error && !notify) remember_own_binary(call.program);
    if (call.program) call.program->build_ns += now_ns() - start_ns;
    end_build(call, error, false);
    text_free(&storage);
    return error;
}

cl_int hook_clCompileProgram(cl_program handle, cl_uint count, const cl_device_id *devices, const char *options,
                             cl_uint header_count, const cl_program *headers, const char **header_names, Notify *notify,
                             void *data) {
    Text storage = {0};
    Call call = begin_build(handle, count, devices, options = without_cache_word(options, &storage));
    if (call.program && header_count) add_build(call, (Source){0}, NO_SOURCE "its headers are programs");
    BuildCallback callback = watched_build_callback(notify, data);
    cl_int error = NEXT(clCompileProgram, handle, count, devices, options, header_count, headers, header_names,
                        callback.function, callback.data);
    end_build(call, error, true);
    text_free(&storage);
    return error;
}

/* One source that is compiled and then linked, with the same late options, is what clBuildProgram would make of it. */
static Source linked_source(Program *part, cl_device_id device, const char *options) {
    if (!part || !part->text.data) return (Source){0};
    pthread_mutex_lock(&part->lock);
    const Build *build = program_build(part, device);
    bool is_whole = build && build->is_object && build->source.late_options == late_options(options);
    Source source = is_whole ? source_copy(&build->source) : (Source){0};
    pthread_mutex_unlock(&part->lock);
    return source;
}

cl_program hook_clLinkProgram(cl_context context, cl_uint count, const cl_device_id *devices, const char *options,
                              cl_uint part_count, const cl_program *parts, Notify *notify, void *data, cl_int *error) {
    cl_int own_error = CL_SUCCESS, *result = error ? error : &own_error;
    BuildCallback callback = watched_build_callback(notify, data);
    cl_program handle = NEXT(clLinkProgram, context, count, devices, options, part_count, parts, callback.function,
                             callback.data, result);
    /* A callback may have used the program already, and even released it. */
    Program *program = notify || *result ? NULL : program_track(handle);
    if (!program) return handle;
    Program *part = part_count == 1 ? object_find(parts[0], OBJECT_PROGRAM) : NULL;
    cl_device_id linked[MAX_DEVICES];
    size_t linked_count = devices_of(handle, linked);
    const char *reason = NO_SOURCE "its program was linked from several parts, or with options of its own";
    for (size_t i = 0; i < linked_count; i++)
        if (is_listed(linked[i], count, devices))
            add_build((Call){program, 1, .devices = &linked[i]}, linked_source(part, linked[i], options), reason);
    remember_own_binary(program);
    return handle;
}

static void remember_binaries(Program *program, unsigned char *const *binaries, size_t capacity) {
    cl_device_id devices[MAX_DEVICES];
    size_t sizes[MAX_DEVICES], count = binary_sizes(program->object.handle, devices, sizes);
    if (count > capacity) return;
    /* If the source of a loaded binary is not known, a later run may still find it. */
    bool is_loaded = program->binary_count;
    if (tally && !is_loaded) tally->cached_build_ns += atomic_exchange(&program->build_ns, 0);
    pthread_mutex_lock(&program->lock);
    for (cl_uint i = 0; i < count; i++) {
        const Build *build = program_build(program, devices[i]);
        if (build && (!is_loaded || *build->source.digest.digits) && binaries[i] && sizes[i])
            source_remember(build->is_object ? &(Source){0} : &build->source, binaries[i], sizes[i]);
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
