#include "rewrites.h"

#include <stdlib.h>
#include <string.h>

#include "binaries.h"
#include "build_variables.h"
#include "cache.h"
#include "callbacks.h"
#include "dispatch.h"
#include "settings.h"

Rewrite *rewrites_create(const char *const *digests, size_t count) {
    Rewrite *rewrites = calloc(count + 1, sizeof *rewrites);
    for (size_t i = 0; rewrites && i < count; i++) {
        driver_lock_init(&rewrites[i].lock);
        rewrites[i].digest = digests[i];
    }
    return rewrites;
}

void rewrites_free(Rewrite *rewrites, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (rewrites[i].kernel) NEXT(clReleaseKernel, rewrites[i].kernel);
        free(rewrites[i].sources);
        pthread_mutex_destroy(&rewrites[i].lock);
    }
    free(rewrites);
}

/* Releases the program, which the kernel keeps alive. With a name, the binary is cached under it. */
static cl_kernel build_kernel(cl_program program, cl_device_id device, const RewriteSource *source, const char *name) {
    if (!program) return NULL;
    cl_kernel kernel = NULL;
    if (NEXT(clBuildProgram, program, 1, &device, source->options, NULL, NULL) == CL_SUCCESS) {
        Text binary = name ? binary_of(program, device) : (Text){0};
        if (binary.size) cache_write(name, ".rewrite", &binary);
        text_free(&binary);
        kernel = NEXT(clCreateKernel, program, source->entry, NULL);
    }
    NEXT(clReleaseProgram, program);
    return kernel;
}

static cl_kernel load_or_build(RewriteSource *source, cl_context context, cl_device_id device) {
    DeviceKey key;
    if (!device_key(device, &key) || build_variables_changed()) return NULL;
    Digest digest = device_digest(&key);
    digest_add_string(&digest, source->text);
    digest_add_string(&digest, source->options);
    DigestName name = digest_name(digest);
    Text binary = cache_read(name.digits, ".rewrite");
    const unsigned char *bytes = (const unsigned char *)binary.data;
    cl_program program = NULL;
    if (bytes) program = NEXT(clCreateProgramWithBinary, context, 1, &device, &binary.size, &bytes, NULL, NULL);
    cl_kernel kernel = build_kernel(program, device, source, NULL);
    text_free(&binary);
    if (kernel) return kernel;
    program = NEXT(clCreateProgramWithSource, context, 1, &source->text, NULL, NULL);
    return build_kernel(program, device, source, name.digits);
}

/* Lets the tuner fill the cache. The caller releases the kernel. */
EXPORTED cl_kernel lwstune_load_rewrite(cl_context context, cl_device_id device, const char *text, const char *entry,
                                        const char *options) {
    return load_or_build(&(RewriteSource){.text = text, .entry = entry, .options = options}, context, device);
}

void rewrite_build(Rewrite *rewrite, cl_context context, cl_device_id device, size_t argument_count) {
    RewriteSource source = winners_rewrite(winners_path, rewrite->digest);
    rewrite->build_was_tried = true;
    rewrite->argument_count = argument_count;
    rewrite->sources = calloc(argument_count + 1, sizeof *rewrite->sources);
    if (source.text && rewrite->sources && context) rewrite->kernel = load_or_build(&source, context, device);
    text_free(&source.storage);
}

/* Sets the arguments whose values the step gives, and notes where the others come from. */
static cl_int set_steps_values(Rewrite *rewrite, lwstune_fields wanted, const size_t *size, size_t given_count) {
    cl_int error = CL_SUCCESS;
    for (cl_uint i = 0; !error && i < rewrite->argument_count; i++) {
        long long storage;
        lwstune_argument next = lwstune_read_argument(&wanted, size, &storage);
        bool is_given = next.kind == LWSTUNE_CALLERS && next.number < given_count;
        if (wanted.failed || !(is_given || next.kind == LWSTUNE_VALUE || next.kind == LWSTUNE_LOCAL))
            return CL_INVALID_VALUE;
        rewrite->sources[i] = is_given ? next.number : SIZE_MAX;
        if (!is_given) error = NEXT(clSetKernelArg, rewrite->kernel, i, next.size, next.value);
    }
    return error;
}

cl_int rewrite_set_arguments(Rewrite *rewrite, lwstune_fields wanted, const size_t *size, Given given) {
    if (!rewrite->kernel) return CL_BUILD_PROGRAM_FAILURE;
    bool is_new = rewrite->step != wanted.next || rewrite->original != given.serial;
    cl_int error = CL_SUCCESS;
    if (rewrite->step != wanted.next || memcmp(rewrite->size, size, sizeof rewrite->size) != 0)
        error = set_steps_values(rewrite, wanted, size, given.count);
    clSetKernelArg_type *set = NEXT_FOR(rewrite->kernel, clSetKernelArg);
    for (cl_uint i = 0; !error && i < rewrite->argument_count; i++) {
        const Argument *argument = rewrite->sources[i] < given.count ? &given.arguments[rewrite->sources[i]] : NULL;
        if (argument && (is_new || argument->change > rewrite->changes))
            error =
                set(rewrite->kernel, i, argument->size, argument->kind == ARGUMENT_LOCAL ? NULL : argument->value.data);
    }
    rewrite->step = error ? NULL : wanted.next;
    memcpy(rewrite->size, size, sizeof rewrite->size);
    rewrite->original = given.serial;
    rewrite->changes = given.changes;
    return error;
}
