#include "rules.h"

static inline lwstune_given given_to(const void *kernel, size_t number) {
    if (number >= ((const Kernel *)kernel)->argument_count) return (lwstune_given){0};
    const Argument *argument = &((const Kernel *)kernel)->arguments[number];
    const Extent *extent = &argument->extent;
    switch (argument->kind) {
    case ARGUMENT_VALUE: return (lwstune_given){.value = argument->value.data, .size = argument->size};
    case ARGUMENT_LOCAL: return (lwstune_given){.size = argument->size, .is_local = true};
    case ARGUMENT_MEMORY:
        return (lwstune_given){.extents = (const long long *)&extent->size,
                               .extent_count = 1,
                               .object = argument->serial,
                               .allocation = extent->allocation,
                               .origin = extent->origin,
                               .length = extent->size,
                               .is_image = extent->is_image};
    default: return (lwstune_given){0};
    }
}

/* A kernel may have been tuned at thousands of sizes. If two hashes collide, a winner is at worst passed over. */
static size_t first_fit(const Launch *launch) {
    Entry *entry = launch->entry;
    uint64_t hash = geometry_hash(1, launch);
    _Atomic uint64_t *memo = &entry->first_fits[hash % (sizeof entry->first_fits / sizeof *entry->first_fits)];
    uint64_t known = *memo;
    if (known >> 32 == hash >> 32) return (uint32_t)known;
    uint32_t first = 0;
    while (first < entry->winners.rule_count &&
           !lwstune_allows_geometry(&entry->winners.rules[first].encoded, launch->axes, &launch->geometry))
        first++;
    *memo = hash >> 32 << 32 | first;
    return first;
}

/* A rule without steps leaves the launch as it is. False if the rule has more than the one that the layer can make. */
static bool read_step(const Rule *rule, const Launch *launch, lwstune_launch *step) {
    lwstune_fields steps = rule->encoded.steps;
    if (lwstune_has_more(&steps))
        lwstune_read_launch(&steps, launch->geometry.size, step);
    else
        *step = (lwstune_launch){.axes = launch->axes, .geometry = launch->geometry};
    return !steps.failed && !lwstune_has_more(&steps) && step->build <= launch->entry->winners.rewrite_count;
}

/* With the matcher's functions inlined, its fields stay in registers. */
__attribute__((flatten)) Rule *find_rule(const Launch *launch, lwstune_launch *step) {
    const Kernel *kernel = launch->kernel;
    const KernelRules *winners = &launch->entry->winners;
    if (!winners->rule_count) return NULL;
    lwstune_request request = {launch->axes, &launch->geometry, 0, given_to, kernel};
    for (cl_uint i = 0; i < kernel->argument_count; i++) {
        if (!argument_is_usable(&kernel->arguments[i])) return NULL;
        request.memory_count += kernel->arguments[i].kind == ARGUMENT_MEMORY;
    }
    for (Rule *rule = winners->rules + first_fit(launch); rule < winners->rules + winners->rule_count; rule++)
        if (lwstune_holds(&rule->encoded, &request)) return read_step(rule, launch, step) ? rule : NULL;
    return NULL;
}
