#include "record.h"

#include <string.h>

#include "contents.h"
#include "description.h"
#include "events.h"
#include "pending.h"

enum {
    /* For one kernel. Past the first limit, sizes with the same leading bits share a group; past the second, all do. */
    EXACT_GROUPS = 64,
    MAX_GROUPS = 512,
    LEADING_BITS = 3,
    MAX_SCALAR_SETS = 4,
    EQUAL_BUFFERS_SAVED = 2,
    FIRST_SIZES_SAVED = 8,
    ALWAYS_TIMED = 4,
    OFTEN_TIMED = 400,
    SHORT_PERIOD = 7,
    LONG_LAUNCH_NS = 500000, /* beside which an event costs nothing */
    TINY_BYTES = 1 << 20,
    SMALL_BYTES = 1 << 24,
    MAX_BYTES_PER_ITEM = 1 << 18,
    MAX_BYTES_PER_NS = 10000, /* more than any device moves */
    BYTES_REPAID_PER_NS = 100, /* of all a group's launches, since its winner serves many runs */
};

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size) {
    for (; size >= sizeof hash; bytes += sizeof hash, size -= sizeof hash) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        hash = hash_mix(hash, word);
    }
    uint64_t rest = 1;
    while (size--) rest = rest << 8 | (unsigned char)*bytes++;
    return hash_mix(hash, rest);
}

static uint64_t leading_bits(uint64_t size) {
    int dropped = 64 - __builtin_clzll(size) - LEADING_BITS;
    return dropped > 0 ? size >> dropped << dropped : size;
}

static uint64_t hash_size(uint64_t key, const Launch *launch, bool roughly) {
    for (cl_uint axis = 0; axis < launch->axes; axis++) {
        uint64_t size = launch->geometry.size[axis];
        key = hash_mix(key, roughly ? leading_bits(size) : size);
    }
    return hash_mix(key, roughly);
}

/* Launches with one key can have one winner. Scalars, the global size and the sizes of buffers are left out. */
static uint64_t family_key(uint64_t key, const Launch *launch) {
    const Argument *arguments = launch->kernel->arguments;
    for (cl_uint axis = 0; axis < launch->axes; axis++)
        key = hash_mix(hash_mix(key, launch->geometry.local_size[axis]), launch->geometry.offset[axis]);
    for (cl_uint i = 0; i < launch->kernel->argument_count; i++) {
        uint64_t shape = arguments[i].kind;
        if (arguments[i].kind == ARGUMENT_LOCAL) shape |= arguments[i].size << 8;
        if (arguments[i].kind == ARGUMENT_MEMORY) {
            shape |= (arguments[i].extent.origin % 16 != 0) << 8;
            for (cl_uint j = 0; j < i; j++)
                if (arguments[j].kind == ARGUMENT_MEMORY && overlap(&arguments[i].extent, &arguments[j].extent))
                    shape = hash_mix(shape, 2 * j + (arguments[i].serial == arguments[j].serial));
        }
        key = hash_mix(key, shape);
    }
    return key;
}

static uint64_t work_items(const Launch *launch) {
    uint64_t items = 1;
    for (cl_uint axis = 0; axis < launch->axes; axis++) items *= launch->geometry.size[axis];
    return items;
}

static Slot *group_of(uint64_t key_of_rest, Description *description) {
    const Launch *launch = description->launch;
    uint64_t family = family_key(key_of_rest, launch), key = hash_size(family, launch, false);
    Slot *slot = tally_find(key);
    if (slot) return slot;
    bool is_new;
    Slot *kernel = tally_add(launch->entry->key, &is_new);
    if (!kernel) return NULL;
    description->has_similar = kernel->groups >= EXACT_GROUPS;
    if (description->has_similar && (slot = tally_find(key = hash_size(family, launch, true)))) return slot;
    uint64_t items = work_items(launch);
    description->is_rest = kernel->groups >= MAX_GROUPS && items / 2 < kernel->most_items;
    if (!description->is_rest) kernel->groups++;
    if (!description->is_rest && items > kernel->most_items) kernel->most_items = items;
    slot = tally_add(description->is_rest ? key_of_rest : key, &is_new);
    description->group = slot ? slot->key : 0;
    if (slot && is_new) describe_once(description, slot->key);
    return slot;
}

/* Notes which scalars differ from the group's first, and returns a hash of all. */
static uint64_t watch_scalars(Slot *group, const Kernel *kernel) {
    uint64_t all = 0;
    for (cl_uint first = 0; first < kernel->argument_count && first < WATCHED_SCALARS; first++) {
        uint64_t hash = 0;
        for (cl_uint i = first; i < kernel->argument_count; i += WATCHED_SCALARS)
            if (kernel->arguments[i].kind == ARGUMENT_VALUE)
                hash = hash_bytes(hash, kernel->arguments[i].value.data, kernel->arguments[i].size);
        if (!hash) continue;
        all = hash_mix(all, hash);
        uint32_t now = hash >> 32 | 1, before = group->scalar_hashes[first];
        if (!before && atomic_compare_exchange_strong(&group->scalar_hashes[first], &before, now)) continue;
        if (before != now && !(group->varying >> first & 1)) group->varying |= (uint64_t)1 << first;
    }
    return all;
}

/* The group's own slot takes the launches whose scalars have none. */
static Slot *slot_for_scalars(Slot *group, const Description *description) {
    uint64_t scalars = watch_scalars(group, description->launch->kernel), key = hash_mix(group->key, scalars);
    if (!scalars || description->has_similar || group->launches) return group;
    bool is_new = false;
    Slot *slot = group->scalar_sets < MAX_SCALAR_SETS ? tally_add(key, &is_new) : tally_find(key);
    if (is_new) {
        group->scalar_sets++;
        describe_once(description, key);
    }
    return slot ? slot : group;
}

static uint64_t mean_ns(const Slot *slot) {
    uint64_t timed = slot->timed;
    return timed ? slot->timed_ns / timed : slot->first_ns;
}

/* One in this many of the slot's launches is timed from here on, and so stands for as many in their mean. */
static uint64_t timing_period(const Slot *slot, uint64_t launches) {
    if (launches < ALWAYS_TIMED || mean_ns(slot) > LONG_LAUNCH_NS) return 1;
    return launches < OFTEN_TIMED && tally->timing_period > SHORT_PERIOD ? SHORT_PERIOD : tally->timing_period;
}

/* A few work-items seldom read much of a huge buffer, so such a launch is saved only once its time says otherwise. */
static bool is_too_light(const Slot *slot, uint64_t items, uint64_t bytes) {
    if (bytes <= SMALL_BYTES || bytes / MAX_BYTES_PER_ITEM <= items) return false;
    return mean_ns(slot) < bytes / MAX_BYTES_PER_NS && mean_ns(slot) * slot->launches < bytes / BYTES_REPAID_PER_NS;
}

/* The reader lends a snapshot to launches at other sizes that have this key, as all of a solver's steps do. */
static uint64_t buffers_key(const Launch *launch) {
    const Kernel *kernel = launch->kernel;
    uint64_t key = family_key(1, launch);
    for (cl_uint i = 0; i < kernel->argument_count; i++)
        if (is_first_use(kernel, i)) key = hash_mix(key, kernel->arguments[i].extent.size);
    return key;
}

/* Counts the kernel's snapshots at sizes within the same powers of two. A winner at one of them serves the others. */
static Slot *octave_of(const Launch *launch) {
    uint64_t key = family_key(launch->entry->key, launch);
    for (cl_uint axis = 0; axis < launch->axes; axis++)
        key = hash_mix(key, __builtin_clzll(launch->geometry.size[axis]));
    return tally_add(key, &(bool){false});
}

static bool has_enough_sizes(const Slot *kernel, const Slot *slot, const Launch *launch, uint64_t bytes) {
    if (work_items(launch) / 2 >= kernel->most_items_saved) return false;
    if (kernel->snapshots >= EQUAL_BUFFERS_SAVED && bytes > TINY_BYTES && kernel->last_saved == buffers_key(launch))
        return true;
    const Slot *octave = octave_of(launch);
    if (kernel->snapshots < FIRST_SIZES_SAVED || (octave && !octave->snapshots)) return false;
    return kernel->snapshots >= tally->max_sizes || (slot->launches == 0 && bytes > TINY_BYTES);
}

static SnapshotState judge_snapshot(const Slot *kernel, const Slot *group, const Slot *slot, const Launch *launch,
                                    uint64_t bytes) {
    if (is_too_light(slot, work_items(launch), bytes)) return SNAPSHOT_TOO_LIGHT;
    /* The reader lends a snapshot to the group's other scalars. */
    bool has_sibling =
        slot == group ? bytes < 2 * group->bytes_saved : bytes > TINY_BYTES && bytes == group->bytes_saved;
    if (has_sibling || (!group->bytes_saved && has_enough_sizes(kernel, slot, launch, bytes)))
        return SNAPSHOT_ENOUGH_SIZES;
    if (tally->bytes + bytes > tally->max_bytes) return SNAPSHOT_NO_SPACE;
    return snapshot_is_affordable(bytes) ? SNAPSHOT_BEGUN : SNAPSHOT_NO_TIME;
}

/* The reads go first. If the driver then refused the launch, they would stay in the queue and wait for its events,
 * perhaps for ever. So a launch that may wait for a user event is saved only once one like it has been accepted. */
static bool may_stall(const Launch *launch, const Slot *slot) {
    return launch->wait_count && !slot->launches && has_open_user_event();
}

static Snapshot *consider_snapshot(Slot *group, Slot *slot, Launch *launch, const Description *description) {
    uint64_t state = slot->snapshot;
    if (state == SNAPSHOT_BEGUN || state == SNAPSHOT_SAVED || state == SNAPSHOT_FAILED) return NULL;
    Slot *kernel = tally_find(launch->entry->key);
    if (!kernel || why_not_saved(description)) return NULL;
    uint64_t items = work_items(launch), bytes = snapshot_bytes(launch->kernel);
    SnapshotState verdict =
        may_stall(launch, slot) ? SNAPSHOT_USER_EVENT : judge_snapshot(kernel, group, slot, launch, bytes);
    if (!atomic_compare_exchange_strong(&slot->snapshot, &state, verdict) || verdict != SNAPSHOT_BEGUN) return NULL;
    if (atomic_fetch_add(&tally->bytes, bytes) + bytes > tally->max_bytes) { /* Another process was first. */
        tally->bytes -= bytes;
        slot->snapshot = SNAPSHOT_NO_SPACE;
        return NULL;
    }
    if (!atomic_exchange(&group->bytes_saved, bytes)) kernel->snapshots++;
    Slot *octave = octave_of(launch);
    if (octave) octave->snapshots++;
    if (items > kernel->most_items_saved) kernel->most_items_saved = items;
    kernel->last_saved = buffers_key(launch);
    return snapshot_begin(launch, group, slot, describe(description));
}

void recording_begin(Recording *recording, Launch *launch, const Rule *rule, cl_int failure) {
    *recording = (Recording){0};
    if (!tally) return;
    Description description = {.launch = launch, .rule = rule, .failure = failure};
    uint64_t outcome = rule ? hash_bytes(failure, rule->config_id, strlen(rule->config_id)) : 1;
    Slot *group = group_of(hash_mix(launch->entry->key, outcome), &description);
    if (!group) tally->uncounted++;
    recording->slot = group;
    if (!group) return;

    bool may_save = tally_is_saving() && (!rule || failure);
    description.group = group->key;
    Slot *slot = recording->slot = may_save ? slot_for_scalars(group, &description) : group;
    uint64_t launches = slot->launches;
    recording->is_first = launches == 0;
    uint64_t period = timing_period(slot, launches);
    recording->weight = launches % period == 0 ? period : 0;
    if (recording->weight && !launch->event) launch->event = &recording->event;
    if (recording->weight) pending_collect();
    if (may_save && recording->weight) recording->snapshot = consider_snapshot(group, slot, launch, &description);
}

void recording_end(Recording *recording, const Launch *launch, cl_int error) {
    if (recording->snapshot) pending_add_snapshot(launch, recording->snapshot, error == CL_SUCCESS);
    if (!recording->slot || error != CL_SUCCESS) return;
    recording->slot->launches++;
    if (recording->weight)
        pending_add_launch(launch, launch->event == &recording->event, recording->slot, recording->weight,
                           recording->is_first);
}
