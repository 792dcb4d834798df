/* Checks a rule's conditions. model/rule.py defines them, and a test holds the two together. */
#include "rules.h"

#include <string.h>

enum { MAX_BUFFERS = 256 };

static bool geometry_fits(const Rule *rule, const Launch *launch) {
    const Geometry *geometry = &launch->geometry;
    if (rule->axes != launch->axes) return false;
    for (cl_uint axis = 0; axis < launch->axes; axis++) {
        size_t size = geometry->size[axis];
        if (size < rule->low[axis] || size > rule->high[axis] || geometry->offset[axis] != rule->offset[axis] ||
            geometry->local_size[axis] != rule->program_local_size[axis] ||
            (rule->multiple[axis] && size % rule->multiple[axis]) || (rule->append_size && size != (cl_uint)size))
            return false;
    }
    return true;
}

static const Argument *read_argument(Fields *fields, const Kernel *kernel, ArgumentKind kind) {
    uint64_t index = read_number(fields);
    return index < kernel->argument_count && kernel->arguments[index].kind == kind ? &kernel->arguments[index] : NULL;
}

static bool scalars_fit(Fields *fields, const Kernel *kernel) {
    for (uint64_t count = read_number(fields); count; count--) {
        const Argument *scalar = read_argument(fields, kernel, ARGUMENT_VALUE);
        size_t size;
        const char *value = read_bytes(fields, &size);
        if (!scalar || scalar->size != size || memcmp(scalar->value.data, value, size) != 0) return false;
    }
    return true;
}

static bool buffers_fit(Fields *fields, const Kernel *kernel, const Rule *rule, size_t memory_count) {
    const Argument *buffers[MAX_BUFFERS];
    uint64_t first_alias[MAX_BUFFERS], count = read_number(fields);
    if (count > MAX_BUFFERS || (rule->checks_overlap && count != memory_count)) return false;
    for (size_t i = 0; i < count; i++) {
        const Argument *buffer = buffers[i] = read_argument(fields, kernel, ARGUMENT_MEMORY);
        first_alias[i] = read_number(fields);
        if (!buffer) return false;
        if (buffer->extent.origin && !buffer->extent.is_image && buffer->extent.origin % rule->alignment) return false;
        for (size_t j = 0; rule->checks_overlap && j < i; j++)
            if (first_alias[i] == first_alias[j] ? buffer->serial != buffers[j]->serial
                                                 : overlap(&buffer->extent, &buffers[j]->extent))
                return false;
    }
    return true;
}

/* A kernel may have been tuned at thousands of sizes. If two hashes collide, a winner is at worst passed over. */
static size_t first_fit(const Launch *launch) {
    Entry *entry = launch->entry;
    uint64_t hash = geometry_hash(1, launch);
    _Atomic uint64_t *memo = &entry->first_fits[hash % (sizeof entry->first_fits / sizeof *entry->first_fits)];
    uint64_t known = *memo;
    if (known >> 32 == hash >> 32) return (uint32_t)known;
    uint32_t first = 0;
    while (first < entry->winners.rule_count && !geometry_fits(&entry->winners.rules[first], launch)) first++;
    *memo = hash >> 32 << 32 | first;
    return first;
}

Rule *find_rule(const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    const KernelRules *winners = &launch->entry->winners;
    size_t memory_count = 0;
    if (!winners->rule_count) return NULL;
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        if (!argument_is_usable(&kernel->arguments[i])) return NULL;
        memory_count += kernel->arguments[i].kind == ARGUMENT_MEMORY;
    }
    for (Rule *rule = winners->rules + first_fit(launch); rule < winners->rules + winners->rule_count; rule++) {
        if (!geometry_fits(rule, launch)) continue;
        Fields fields = rule->arguments;
        if (scalars_fit(&fields, kernel) && buffers_fit(&fields, kernel, rule, memory_count)) return rule;
    }
    return NULL;
}

static size_t divide_up(size_t size, size_t divisor) { return (size - 1) / divisor + 1; }

Geometry rule_geometry(const Rule *rule, const Launch *launch) {
    Geometry geometry = launch->geometry;
    bool reshaped = rule->per_item[0] || rule->global_size[0];
    for (cl_uint axis = 0; axis < launch->axes; axis++) {
        size_t local = rule->local_size[axis], *size = &geometry.size[axis];
        if (local || reshaped) geometry.local_size[axis] = local;
        if (reshaped) geometry.offset[axis] = 0;
        if (rule->global_size[0]) {
            *size = rule->global_size[axis];
        } else if (reshaped) {
            *size = divide_up(*size, rule->per_item[axis]);
            if (local) *size = divide_up(*size, local) * local;
        }
    }
    return geometry;
}
