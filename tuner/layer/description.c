#include "description.h"

#include <inttypes.h>
#include <unistd.h>

#include "contents.h"
#include "dispatch.h"
#include "files.h"
#include "settings.h"
#include "tally.h"

static const char *digest_of(const Entry *entry) {
    return entry->build && !entry->build->why_no_source ? entry->build->source.digest.digits : "";
}

static bool share_bytes(const Argument *one, const Argument *other) {
    return one->kind == ARGUMENT_MEMORY && other->kind == ARGUMENT_MEMORY && overlap(&one->extent, &other->extent);
}

const char *why_not_saved(const Description *description) {
    const Kernel *kernel = description->launch->kernel;
    const Entry *entry = description->launch->entry;
    if (description->is_rest) return "its offset, its local size or the shape of its range keeps changing";
    if (!entry->build) return "there is no source: its program is not OpenCL C, or came before the layer";
    if (entry->build->why_no_source) return entry->build->why_no_source;
    if (kernel->has_hidden_state)
        return "the program changes it in a way that lwstune cannot follow, such as through an extension";
    for (const Argument *one = kernel->arguments; one < kernel->arguments + kernel->argument_count; one++) {
        if (one->kind == ARGUMENT_UNKNOWN) return "an argument is in shared virtual memory, or was not set";
        if (!argument_is_usable(one)) return "the program released one of its arguments before the launch";
        for (const Argument *other = kernel->arguments; other < one; other++)
            if (share_bytes(one, other) && one->serial != other->serial &&
                (one->extent.is_image || other->extent.is_image))
                return "an image shares its memory with another argument";
    }
    return NULL;
}

/* The number of this argument's memory object, where each is counted once. */
static size_t memory_number(const Kernel *kernel, cl_uint index) {
    size_t number = 0;
    for (cl_uint i = 0; kernel->arguments[i].serial != kernel->arguments[index].serial; i++)
        number += is_first_use(kernel, i);
    return number;
}

/* Objects that overlap, also through others, are one region. It has the number of the one that starts lowest. */
static size_t region_number(const Kernel *kernel, cl_uint index) {
    const Argument *arguments = kernel->arguments;
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        uint64_t origin = arguments[i].extent.origin, lowest = arguments[index].extent.origin;
        if (share_bytes(&arguments[i], &arguments[index]) && (origin < lowest || (origin == lowest && i < index)))
            return region_number(kernel, i);
    }
    return memory_number(kernel, index);
}

static void add_argument(Text *text, const Kernel *kernel, cl_uint index) {
    const Argument *argument = &kernel->arguments[index];
    cl_uint normalized = 0, addressing = 0, filter = 0;
    switch (argument_is_usable(argument) ? argument->kind : ARGUMENT_UNKNOWN) {
    case ARGUMENT_UNKNOWN:
        return text_format(text, "[\"unknown\",null],");
    case ARGUMENT_LOCAL:
        return text_format(text, "[\"local\",%zu],", argument->size);
    case ARGUMENT_MEMORY:
        return text_format(text, "[\"memory\",%zu],", memory_number(kernel, index));
    case ARGUMENT_SAMPLER:
        (void)QUERY(clGetSamplerInfo, argument->handle, CL_SAMPLER_NORMALIZED_COORDS, normalized);
        (void)QUERY(clGetSamplerInfo, argument->handle, CL_SAMPLER_ADDRESSING_MODE, addressing);
        (void)QUERY(clGetSamplerInfo, argument->handle, CL_SAMPLER_FILTER_MODE, filter);
        return text_format(text, "[\"sampler\",[%u,%u,%u]],", normalized, addressing, filter);
    case ARGUMENT_VALUE:
        text_format(text, "[\"value\",\"");
        for (size_t i = 0; i < argument->size; i++) text_format(text, "%02x", (unsigned char)argument->value.data[i]);
        return text_format(text, "\"],");
    }
}

static void add_memory(Text *text, const Kernel *kernel, cl_uint index) {
    const Argument *argument = &kernel->arguments[index];
    Content content = content_of(argument);
    text_format(text, "{\"region\":%zu,\"origin\":%" PRIu64 ",\"bytes\":%zu,\"image\":[", region_number(kernel, index),
                argument->extent.origin, content.bytes);
    if (content.axes) text_format(text, "%u,%u,%u,", content.format[0], content.format[1], content.image_type);
    for (cl_uint axis = 0; axis < content.axes; axis++) text_format(text, "%zu,", content.shape[axis]);
    json_close(text, "]},");
}

static void add_outcome(Text *text, const Description *description) {
    const Rule *rule = description->rule;
    text_format(text, "\"group\":%" PRIu64 ",\"rule\":", description->group);
    json_string(text, rule && !description->failure ? rule->config_id : "");
    text_format(text, "\"failure\":\"");
    if (description->failure == CL_BUILD_PROGRAM_FAILURE)
        text_format(text, "its winner did not build");
    else if (description->failure)
        text_format(text, "the driver refused its winner, with error %d", description->failure);
    text_format(text, "\",\"refusal\":");
    json_string(text, why_not_saved(description));
}

Text describe(const Description *description) {
    const Launch *launch = description->launch;
    const Kernel *kernel = launch->kernel;
    cl_uint axes = description->is_rest ? 0 : launch->axes, count = description->is_rest ? 0 : kernel->argument_count;
    Text text = {0};
    text_format(&text, "{\"device\":[");
    for (int i = 0; i < DEVICE_NAMES; i++) json_string(&text, launch->entry->device_key.names[i]);
    text_format(&text, "%u],", launch->entry->device_key.compute_units);
    text_format(&text, "\"program\":\"%s\",\"kernel\":", digest_of(launch->entry));
    json_string(&text, kernel->name);
    text_format(&text, "\"similar\":%d,\"size\":", description->has_similar);
    json_sizes(&text, launch->geometry.size, axes);
    text_format(&text, "\"local_size\":");
    json_sizes(&text, launch->geometry.local_size, axes);
    text_format(&text, "\"offset\":");
    json_sizes(&text, launch->geometry.offset, axes);
    text_format(&text, "\"arguments\":[");
    for (cl_uint i = 0; i < count; i++) add_argument(&text, kernel, i);
    json_close(&text, "],\"memory\":[");
    for (cl_uint i = 0; i < count; i++)
        if (is_first_use(kernel, i)) add_memory(&text, kernel, i);
    json_close(&text, "],");
    add_outcome(&text, description);
    json_close(&text, "}\n");
    return text;
}

bool group_path(char *path, uint64_t key, const char *suffix) {
    return format_path(path, "%s/%016" PRIx64 "%s", capture_folder, key, suffix);
}

void describe_once(const Description *description, uint64_t key) {
    const Entry *entry = description->launch->entry;
    char path[PATH_MAX];
    if (tally_is_saving() && *digest_of(entry) &&
        format_path(path, "%s/%s.program", capture_folder, digest_of(entry)) && access(path, F_OK) != 0)
        write_record(path, &entry->build->source.record);
    Text text = describe(description);
    if (group_path(path, key, ".launch") && access(path, F_OK) != 0) write_record(path, &text);
    text_free(&text);
}
