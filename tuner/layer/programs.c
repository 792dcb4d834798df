#include "programs.h"

#include <stdlib.h>
#include <string.h>

#include "dispatch.h"
#include "tally.h"

static void destroy_program(void *object) {
    Program *program = object;
    for (Entry *entry; (entry = program->entries); free(entry)) {
        program->entries = entry->next;
        rewrites_free(entry->rewrites, entry->winners.rewrite_count);
        kernel_rules_free(&entry->winners);
    }
    for (Build *build; (build = program->builds); free(build)) {
        program->builds = build->older;
        text_free(&build->source.record);
        text_free(&build->winners);
    }
    text_free(&program->text);
    free(program->binaries);
    pthread_mutex_destroy(&program->lock);
    free(program);
}

Program *program_track(cl_program handle) {
    Program *program = handle ? calloc(1, sizeof *program) : NULL;
    if (!program) return NULL;
    program->object = (Object){.kind = OBJECT_PROGRAM, .handle = handle, .destroy = destroy_program};
    pthread_mutex_init(&program->lock, NULL);
    (void)QUERY(clGetProgramInfo, handle, CL_PROGRAM_CONTEXT, program->context);
    cl_uint count;
    if (QUERY(clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES, count) && count == 1)
        (void)QUERY(clGetProgramInfo, handle, CL_PROGRAM_DEVICES, program->only_device);
    return object_track(&program->object) ? program : NULL;
}

const Build *program_build(const Program *program, cl_device_id device) {
    for (const Build *build = program->builds; build; build = build->older) {
        bool covers = build->device_count == 0;
        for (cl_uint i = 0; i < build->device_count; i++) covers |= build->devices[i] == device;
        if (covers && !build->refused) return build->has_failed ? NULL : build;
    }
    return NULL;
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
    /* A program that was made from an intermediate language still has its share of the time. */
    if (!program && tally && (program = program_track(handle))) {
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
    entry->rewrites = rewrites_create(entry->winners.rewrites, entry->winners.rewrite_count);
    if (!entry->rewrites) kernel_rules_free(&entry->winners);
    entry->next = program->entries;
    return program->entries = entry;
}

Entry *program_entry(Program *program, const char *kernel, cl_device_id device) {
    pthread_mutex_lock(&program->lock);
    const Build *build = program_build(program, device);
    Entry *entry = program->entries;
    while (entry && (entry->build != build || entry->device != device || strcmp(entry->name, kernel) != 0))
        entry = entry->next;
    if (!entry) entry = add_entry(program, build, kernel, device);
    pthread_mutex_unlock(&program->lock);
    return entry;
}
