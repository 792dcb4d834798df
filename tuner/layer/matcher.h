/* Decides whether a rule serves a call, and works out its launches. The layer and the exported header share this
 * code, so it is C99 and C++. lwstune's store/packed_rules.py specifies the conditions and their encoding. */
#ifndef LWSTUNE_MATCHER_H
#define LWSTUNE_MATCHER_H

#include <stddef.h>
#include <string.h>

/* In place of a length that the caller does not state, and that is taken to be the rule's. */
#define LWSTUNE_UNSTATED ((size_t)-1)

typedef enum {
    LWSTUNE_CALLERS, /* the call's own argument `number` */
    LWSTUNE_VALUE,   /* the `size` bytes at `value` */
    LWSTUNE_LOCAL,   /* `size` bytes of local memory */
    LWSTUNE_SCRATCH, /* a buffer of `size` bytes, shared by the steps that name the same `number` */
    LWSTUNE_SAMPLER, /* `value` has clCreateSampler's three settings, of 32 bits each */
    LWSTUNE_NULL     /* a null pointer */
} lwstune_kind;

typedef struct {
    lwstune_kind kind;
    size_t number, size;
    const void *value;
} lwstune_argument;

/* Encoded fields that are still to be read. After an error there are none left, and each reads as zero. */
typedef struct {
    const unsigned char *next, *end;
    int failed;
} lwstune_fields;

/* Sizes and offsets. Zeros stand for a missing local size or offset, and for the axes that are not used. */
typedef struct {
    size_t size[3], local_size[3], offset[3];
} lwstune_geometry;

typedef struct {
    unsigned axes;
    lwstune_geometry least; /* the lowest size, with the local size and offset that every call must have */
    size_t high[3];
    lwstune_fields remainders, scalars, extents, buffers, steps;
} lwstune_rule;

/* One argument of a call. All zeros describe one that meets no condition. */
typedef struct {
    const void *value; /* of a scalar */
    size_t size;       /* of a scalar, or of local memory */
    int is_local;
    const long long *extents;
    size_t extent_count;
    unsigned long long object;                     /* tells buffers and images apart; 0 for anything else */
    unsigned long long allocation, origin, length; /* where its bytes lie */
    int is_image;
} lwstune_given;

typedef struct {
    unsigned axes;
    const lwstune_geometry *geometry;
    size_t memory_count; /* of the arguments that are buffers or images */
    lwstune_given (*given)(const void *arguments, size_t number);
    const void *arguments;
} lwstune_request;

typedef struct {
    size_t build; /* counted from 1; 0 for the program's own kernel */
    unsigned axes;
    lwstune_geometry geometry;
    size_t argument_count;
    lwstune_fields arguments;
} lwstune_launch;

static inline lwstune_fields lwstune_fields_in(const void *bytes, size_t size) {
    const unsigned char *start = (const unsigned char *)(bytes ? bytes : "");
    lwstune_fields fields = {start, start + size, 0};
    return fields;
}

static inline int lwstune_has_more(const lwstune_fields *fields) { return fields->next < fields->end; }

static inline int lwstune_fail(lwstune_fields *fields) {
    fields->failed = 1;
    fields->next = fields->end;
    return 0;
}

static inline unsigned long long lwstune_read_number(lwstune_fields *fields) {
    unsigned long long number = 0;
    if (lwstune_has_more(fields) && *fields->next < 0x80) return *fields->next++;
    for (int shift = 0; shift < 64 && lwstune_has_more(fields); shift += 7) {
        unsigned char byte = *fields->next++;
        number |= (unsigned long long)(byte & 0x7F) << shift;
        if (byte < 0x80) return number;
    }
    lwstune_fail(fields);
    return 0;
}

static inline size_t lwstune_read_size(lwstune_fields *fields) {
    unsigned long long number = lwstune_read_number(fields);
    if ((size_t)number != number) lwstune_fail(fields);
    return (size_t)number;
}

/* Reads a text, or fields within fields. A zero byte follows the result's end. */
static inline lwstune_fields lwstune_read_bytes(lwstune_fields *fields) {
    size_t size = lwstune_read_size(fields);
    const unsigned char *start = fields->next;
    if (size >= (size_t)(fields->end - start) || start[size] != 0) {
        lwstune_fail(fields);
        return lwstune_fields_in(NULL, 0);
    }
    fields->next += size + 1;
    return lwstune_fields_in(start, size);
}

/* A formula's codes. Those below are the axes, and those above stand for 0, -1, 1, -2 and so on. */
enum { LWSTUNE_ADD = 3, LWSTUNE_MULTIPLY, LWSTUNE_DIVIDE, LWSTUNE_FIRST_NUMBER };

static inline long long lwstune_read_operation(lwstune_fields *fields, const size_t *size, int code, int depth);

/* Works out the next formula at this size. It fails where a result might not fit in 63 bits. */
static inline long long lwstune_read_formula(lwstune_fields *fields, const size_t *size, int depth) {
    unsigned long long code = lwstune_read_number(fields);
    if (code < LWSTUNE_ADD) return (unsigned long long)size[code] >> 63 ? lwstune_fail(fields) : (long long)size[code];
    if (code < LWSTUNE_FIRST_NUMBER) return lwstune_read_operation(fields, size, (int)code, depth);
    long long half = (long long)((code - LWSTUNE_FIRST_NUMBER) / 2);
    return code % 2 ? -half - 1 : half;
}

static inline long long lwstune_read_operation(lwstune_fields *fields, const size_t *size, int code, int depth) {
    enum { LWSTUNE_DEEPEST = 100 };
    if (depth > LWSTUNE_DEEPEST) return lwstune_fail(fields);
    long long left = lwstune_read_formula(fields, size, depth + 1);
    long long right = lwstune_read_formula(fields, size, depth + 1);
    if (code == LWSTUNE_DIVIDE) return left >= 0 && right > 0 ? left / right : lwstune_fail(fields);
    double estimate = code == LWSTUNE_ADD ? (double)left + (double)right : (double)left * (double)right;
    if (estimate > 9e18 || estimate < -9e18) return lwstune_fail(fields);
    return code == LWSTUNE_ADD ? left + right : left * right;
}

static inline size_t lwstune_read_length(lwstune_fields *fields, const size_t *size) {
    long long length = lwstune_read_formula(fields, size, 0);
    if (length < 0 || (long long)(size_t)length != length) lwstune_fail(fields);
    return (size_t)length;
}

/* Reads the next argument. An integer that follows from the size is kept in `storage`. */
static inline lwstune_argument lwstune_read_argument(lwstune_fields *fields, const size_t *size, long long *storage) {
    enum { LWSTUNE_INTEGER = LWSTUNE_NULL + 1 };
    lwstune_argument argument = {LWSTUNE_NULL, 0, 0, NULL};
    size_t code = lwstune_read_size(fields);
    if (code <= LWSTUNE_NULL) argument.kind = (lwstune_kind)code;
    if (code == LWSTUNE_CALLERS) {
        argument.number = lwstune_read_size(fields);
    } else if (code == LWSTUNE_VALUE || code == LWSTUNE_SAMPLER) {
        lwstune_fields bytes = lwstune_read_bytes(fields);
        argument.value = bytes.next;
        argument.size = (size_t)(bytes.end - bytes.next);
    } else if (code == LWSTUNE_LOCAL || code == LWSTUNE_SCRATCH) {
        if (code == LWSTUNE_SCRATCH) argument.number = lwstune_read_size(fields);
        argument.size = lwstune_read_length(fields, size);
    } else if (code == LWSTUNE_INTEGER) {
        const int one = 1, is_little_endian = *(const char *)&one;
        size_t width = lwstune_read_size(fields);
        *storage = lwstune_read_formula(fields, size, 0);
        argument.kind = LWSTUNE_VALUE;
        argument.size = width <= sizeof *storage ? width : (size_t)lwstune_fail(fields);
        argument.value = (const char *)storage + (is_little_endian ? 0 : sizeof *storage - argument.size);
    } else if (code != LWSTUNE_NULL) {
        lwstune_fail(fields);
    }
    return argument;
}

static inline unsigned lwstune_read_axes(lwstune_fields *fields) {
    size_t axes = lwstune_read_size(fields);
    return axes >= 1 && axes <= 3 ? (unsigned)axes : (unsigned)lwstune_fail(fields);
}

/* The rule points into the fields' bytes. */
static inline void lwstune_read_rule(lwstune_fields *fields, lwstune_rule *rule) {
    memset(rule, 0, sizeof *rule);
    rule->axes = lwstune_read_axes(fields);
    for (unsigned axis = 0; axis < rule->axes; ++axis) {
        rule->least.size[axis] = lwstune_read_size(fields);
        rule->high[axis] = lwstune_read_size(fields);
        rule->least.local_size[axis] = lwstune_read_size(fields);
        rule->least.offset[axis] = lwstune_read_size(fields);
    }
    rule->remainders = lwstune_read_bytes(fields);
    rule->scalars = lwstune_read_bytes(fields);
    rule->extents = lwstune_read_bytes(fields);
    rule->buffers = lwstune_read_bytes(fields);
    rule->steps = lwstune_read_bytes(fields);
}

/* Reads the next of a rule's steps, as it is launched in a call of this size. */
static inline void lwstune_read_launch(lwstune_fields *steps, const size_t *size, lwstune_launch *launch) {
    memset(&launch->geometry, 0, sizeof launch->geometry);
    launch->build = lwstune_read_size(steps);
    launch->axes = lwstune_read_axes(steps);
    for (unsigned axis = 0; axis < launch->axes; ++axis) {
        launch->geometry.size[axis] = lwstune_read_length(steps, size);
        launch->geometry.local_size[axis] = lwstune_read_size(steps);
        launch->geometry.offset[axis] = lwstune_read_size(steps);
    }
    launch->argument_count = lwstune_read_size(steps);
    launch->arguments = lwstune_read_bytes(steps);
    if (launch->argument_count > (size_t)(launch->arguments.end - launch->arguments.next)) lwstune_fail(steps);
}

static inline int lwstune_allows_geometry(const lwstune_rule *rule, unsigned axes, const lwstune_geometry *geometry) {
    if (axes != rule->axes) return 0;
    for (unsigned axis = 0; axis < axes; ++axis)
        if (geometry->size[axis] < rule->least.size[axis] || geometry->size[axis] > rule->high[axis] ||
            geometry->local_size[axis] != rule->least.local_size[axis] ||
            geometry->offset[axis] != rule->least.offset[axis])
            return 0;
    return 1;
}

static inline int lwstune_allows_remainders(lwstune_fields fields, const size_t *size) {
    while (lwstune_has_more(&fields)) {
        unsigned long long combination = 0;
        for (size_t count = lwstune_read_size(&fields); count; --count) {
            long long value = lwstune_read_formula(&fields, size, 0), modulus = lwstune_read_formula(&fields, size, 0);
            if (fields.failed || modulus <= 0) return 0;
            long long remainder = value % modulus + (value % modulus < 0 ? modulus : 0);
            combination = combination * (unsigned long long)modulus + (unsigned long long)remainder;
        }
        lwstune_fields allowed = lwstune_read_bytes(&fields);
        int found = 0;
        while (!found && lwstune_has_more(&allowed)) found = lwstune_read_number(&allowed) == combination;
        if (!found || allowed.failed) return 0;
    }
    return 1;
}

static inline int lwstune_allows_scalars(lwstune_fields fields, const lwstune_request *request) {
    while (lwstune_has_more(&fields)) {
        long long storage;
        lwstune_given given = request->given(request->arguments, lwstune_read_size(&fields));
        lwstune_argument wanted = lwstune_read_argument(&fields, request->geometry->size, &storage);
        if (fields.failed || (given.size != wanted.size && given.size != LWSTUNE_UNSTATED)) return 0;
        if (wanted.value ? !given.value || memcmp(given.value, wanted.value, wanted.size) != 0 : !given.is_local)
            return 0;
    }
    return 1;
}

static inline int lwstune_allows_extents(lwstune_fields fields, const lwstune_request *request) {
    while (lwstune_has_more(&fields)) {
        lwstune_given given = request->given(request->arguments, lwstune_read_size(&fields));
        size_t or_longer = lwstune_read_size(&fields), count = lwstune_read_size(&fields);
        if (!given.extents || (given.extent_count != count && given.extent_count != LWSTUNE_UNSTATED)) return 0;
        for (size_t axis = 0; axis < count; ++axis) {
            long long wanted = lwstune_read_formula(&fields, request->geometry->size, 0);
            if (or_longer ? given.extents[axis] < wanted : given.extents[axis] != wanted) return 0;
        }
    }
    return !fields.failed;
}

static inline int lwstune_allows_buffers(lwstune_fields fields, const lwstune_request *request) {
    enum { LWSTUNE_MOST_BUFFERS = 256 };
    struct {
        unsigned long long first_alias, object, allocation, start, end;
    } seen[LWSTUNE_MOST_BUFFERS];
    if (!lwstune_has_more(&fields)) return 1;
    size_t alignment = lwstune_read_size(&fields), checks_overlap = lwstune_read_size(&fields), count = 0;
    for (; lwstune_has_more(&fields); ++count) {
        lwstune_given given = request->given(request->arguments, lwstune_read_size(&fields));
        if (!given.object || !alignment || count == LWSTUNE_MOST_BUFFERS) return 0;
        if (given.origin && !given.is_image && given.origin % alignment) return 0;
        seen[count].first_alias = lwstune_read_number(&fields);
        seen[count].object = given.object;
        seen[count].allocation = given.allocation;
        seen[count].start = given.origin;
        seen[count].end = given.origin + given.length;
        for (size_t other = 0; checks_overlap && other < count; ++other) {
            int overlaps = seen[other].allocation == given.allocation && seen[other].start < seen[count].end &&
                           given.origin < seen[other].end;
            if (seen[other].first_alias == seen[count].first_alias ? seen[other].object != given.object : overlaps)
                return 0;
        }
    }
    return !fields.failed && (!checks_overlap || count == request->memory_count);
}

/* Whether the rule's guard holds. The caller has compared the device, the program and the kernel's name. */
static inline int lwstune_holds(const lwstune_rule *rule, const lwstune_request *request) {
    return lwstune_allows_geometry(rule, request->axes, request->geometry) &&
           lwstune_allows_remainders(rule->remainders, request->geometry->size) &&
           lwstune_allows_scalars(rule->scalars, request) && lwstune_allows_extents(rule->extents, request) &&
           lwstune_allows_buffers(rule->buffers, request);
}

static inline const char *lwstune_skip_spaces(const char *text) {
    while (*text == ' ' || (*text >= '\t' && *text <= '\r')) ++text;
    return text;
}

/* Compares a name that the driver gives with a stored one. That has no spaces around it, and lacks the version of
 * Linux with which Mesa ends the names of AMD's devices. */
static inline int lwstune_is_stored_as(const char *name, const char *stored) {
    for (name = lwstune_skip_spaces(name); *stored && *name == *stored; ++name) ++stored;
    if (strcmp(stored, ")") == 0) return strncmp(name, ", DRM ", 6) == 0;
    return !*lwstune_skip_spaces(name) && !*stored;
}

#endif
