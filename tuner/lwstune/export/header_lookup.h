/* ---- Lookups ---- */

/* The first 64 bits of a text's SHA-256. It skips carriage returns and bytes outside ASCII, such as a byte-order mark,
 * which editors change without changing a kernel. */
static inline unsigned long long lwstune_digest(const char *text) {
    lwstune_sha256 hash = lwstune_sha256_start();
    while (*text) {
        size_t count = 0;
        while ((signed char)text[count] > 0 && text[count] != '\r') ++count;
        lwstune_sha256_add(&hash, text, count);
        text += count + (text[count] != 0);
    }
    lwstune_sha256_finish(&hash);
    return (unsigned long long)hash.state[0] << 32 | hash.state[1];
}

static inline lwstune_given lwstune_given_by_host(const void *arguments, size_t number) {
    const lwstune_call *call = (const lwstune_call *)arguments;
    lwstune_given given = {NULL, LWSTUNE_UNSTATED, 1, NULL, LWSTUNE_UNSTATED, 0, 0, 0, 0, 0};
    given.extents = call->extents ? call->extents[number] : NULL;
    given.value = call->scalars && call->scalars[number] ? call->scalars[number] : (const void *)given.extents;
    if (call->buffers) {
        const lwstune_buffer *buffer = &call->buffers[number];
        given.object = (uintptr_t)buffer->object;
        given.allocation = (uintptr_t)(buffer->parent ? buffer->parent : buffer->object);
        given.origin = buffer->origin;
        given.length = buffer->size ? buffer->size : (size_t)-1 - buffer->origin;
    }
    return given;
}

/* Gives the call's sizes as the rule spells them. A call without a size is taken to have the rule's. */
static inline lwstune_geometry lwstune_geometry_of(const lwstune_call *call, const lwstune_rule *rule) {
    lwstune_geometry geometry = rule->least;
    for (unsigned axis = 0; axis < rule->axes; ++axis) {
        if (call->size[0]) geometry.size[axis] = call->size[axis] ? call->size[axis] : 1;
        geometry.local_size[axis] = call->local_size[axis] || !call->local_size[0] ? call->local_size[axis] : 1;
        geometry.offset[axis] = call->offset[axis];
    }
    return geometry;
}

/* Gives the problem's first rule that holds, or NULL. */
static inline const lwstune_stored_rule *lwstune_first_rule(const lwstune_call *call, const lwstune_problem *problem,
                                                            int knows_source) {
    lwstune_geometry geometry = lwstune_geometry_of(call, &problem->rules->rule);
    lwstune_request request = {problem->rules->rule.axes, &geometry, 0, lwstune_given_by_host, call};
    for (const lwstune_stored_rule *stored = problem->rules; stored < problem->rules + problem->rule_count; ++stored) {
        if (!lwstune_allows_geometry(&stored->rule, request.axes, &geometry)) continue;
        if (stored->is_rewrite && !(call->buffers && (knows_source || problem->is_generated))) continue;
        lwstune_rule rule = stored->rule;
        if (!call->buffers) rule.buffers = lwstune_fields_in(NULL, 0);
        request.memory_count = 0;
        for (size_t n = 0; call->buffers && n < stored->argument_count; ++n)
            request.memory_count += call->buffers[n].object != NULL;
        if (lwstune_holds(&rule, &request)) return stored;
    }
    return NULL;
}

static inline int lwstune_is_device(const lwstune_call *call, const lwstune_device_key *key, int under_any_driver) {
    if (!lwstune_is_stored_as(call->device, key->name)) return 0;
    if (call->compute_units && call->compute_units != key->compute_units) return 0;
    return under_any_driver || (call->driver && lwstune_is_stored_as(call->driver, key->driver) &&
                                (!call->device_version || lwstune_is_stored_as(call->device_version, key->version)) &&
                                (!call->platform || lwstune_is_stored_as(call->platform, key->platform)));
}

static inline int lwstune_is_version(const lwstune_call *call, const lwstune_problem *problem) {
    for (size_t axis = 0; axis < 3 && call->size[0]; ++axis) {
        size_t extent = call->size[axis] ? call->size[axis] : 1;
        if (extent < problem->low[axis] || extent > problem->high[axis]) return 0;
    }
    return (!call->variant || strcmp(call->variant, problem->variant) == 0) &&
           (!call->options || (problem->options && strcmp(call->options, problem->options) == 0));
}

/* Gives the rule that serves the call; NULL if there is none, or if the call fits several variants or devices. */
static inline const lwstune_stored_rule *lwstune_match(const lwstune_call *call, int has_entries, int under_any_driver,
                                                       unsigned long long *digest, int *is_tuned) {
    const lwstune_problem *problem = lwstune_problems, *version = NULL;
    const lwstune_problem *end = problem + sizeof lwstune_problems / sizeof *problem;
    const lwstune_stored_rule *found = NULL;
    if (!call->config_id || !call->device || !(has_entries || call->size[0])) return NULL;
    for (const lwstune_problem *high = end; problem < high;) {
        const lwstune_problem *middle = problem + (high - problem) / 2;
        if (strcmp(middle->name, call->config_id) < 0)
            problem = middle + 1;
        else
            high = middle;
    }
    for (; problem < end && strcmp(problem->name, call->config_id) == 0; ++problem) {
        if (problem->has_entries != has_entries || !lwstune_is_version(call, problem)) continue;
        if (!lwstune_is_device(call, problem->device, under_any_driver)) continue;
        if (!*digest && call->source) *digest = lwstune_digest(call->source);
        if (*digest && *digest != problem->source_digest) continue;
        *is_tuned = 1;
        if (version && (strcmp(version->variant, problem->variant) != 0 ||
                        version->device->compute_units != problem->device->compute_units ||
                        (version->device != problem->device && !under_any_driver)))
            return NULL;
        version = problem;
        if (!found) found = lwstune_first_rule(call, problem, *digest != 0);
    }
    return found;
}

/* Tries what was tuned at the call's size, and then the ranges, as far as each is wanted. */
static inline const lwstune_stored_rule *lwstune_choose(const lwstune_call *call, int entries, int ranges) {
    const lwstune_stored_rule *found = NULL;
    unsigned long long digest = call->source_digest;
    int is_tuned = 0;
    for (int any_driver = 0; any_driver <= !!call->allow_unchecked_driver && !is_tuned; ++any_driver) {
        if (entries) found = lwstune_match(call, 1, any_driver, &digest, &is_tuned);
        if (ranges && !found) found = lwstune_match(call, 0, any_driver, &digest, &is_tuned);
    }
    return found;
}

/* Works out a rule's launches at the call's size, and gives their number. */
static inline size_t lwstune_follow(const lwstune_call *call, const lwstune_stored_rule *stored,
                                    lwstune_launches *launches) {
    size_t step_count = 0, used = 0;
    launches->step_count = 0;
    if (!stored) return 0;
    for (; stored->entry && step_count < stored->entry->step_count; ++step_count)
        launches->steps[step_count] = stored->entry->steps[step_count];
    lwstune_geometry geometry = lwstune_geometry_of(call, &stored->rule);
    for (lwstune_fields steps = stored->rule.steps; lwstune_has_more(&steps);) {
        lwstune_launch launch;
        lwstune_read_launch(&steps, geometry.size, &launch);
        if (steps.failed) return 0;
        lwstune_step *step = &launches->steps[step_count];
        *step = stored->builds[launch.build - 1];
        step->work_dim = launch.axes;
        for (unsigned axis = 0; axis < 3; ++axis) {
            int is_used = axis < launch.axes;
            step->global_size[axis] = is_used ? launch.geometry.size[axis] : 1;
            step->local_size[axis] = is_used ? launch.geometry.local_size[axis] : launch.geometry.local_size[0] != 0;
            step->global_offset[axis] = launch.geometry.offset[axis];
        }
        step->argument_count = launch.argument_count;
        step->arguments = launches->arguments + used;
        for (size_t n = 0; n < launch.argument_count; ++n, ++used) {
            long long *storage = launches->integers + used;
            launches->arguments[used] = lwstune_read_argument(&launch.arguments, geometry.size, storage);
        }
        if (launch.arguments.failed) return 0;
        step_count += step->global_size[0] && step->global_size[1] && step->global_size[2];
    }
    return launches->step_count = step_count;
}

/* Fills in the launches that were checked for this call, and gives their number. It gives 0 if there are none, or if
 * the call fits several variants or devices. */
static inline size_t lwstune_find_launches(const lwstune_call *call, lwstune_launches *launches) {
    return lwstune_follow(call, lwstune_choose(call, 1, 1), launches);
}

/* Does the same without the ranges, and gives the config too. NULL stands for none. */
static inline const lwstune_entry *lwstune_find(const lwstune_call *call) {
    const lwstune_stored_rule *found = lwstune_choose(call, 1, 0);
    return found ? found->entry : NULL;
}

/* Does the same for a range, where the answer is one launch of the host's own source with the call's own arguments. */
static inline int lwstune_find_in_range(const lwstune_call *call, lwstune_step *step) {
    lwstune_launches launches;
    const lwstune_stored_rule *found = lwstune_choose(call, 0, 1);
    if (lwstune_follow(call, found, &launches) != 1) return 0;
    if (launches.steps->source_count || launches.steps->argument_count != found->argument_count) return 0;
    for (size_t n = 0; n < found->argument_count; ++n)
        if (launches.arguments[n].kind != LWSTUNE_CALLERS || launches.arguments[n].number != n) return 0;
    *step = launches.steps[0];
    step->argument_count = 0;
    step->arguments = NULL;
    return 1;
}

/* A parameter's value as the compiler saw it, or NULL. */
static inline const char *lwstune_param_value(const lwstune_entry *entry, const char *name) {
    for (size_t n = 0; n < entry->param_count; ++n)
        if (strcmp(entry->params[n].name, name) == 0) return entry->params[n].value;
    return NULL;
}
