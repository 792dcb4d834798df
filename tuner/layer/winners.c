#include "winners.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "hash.h"

enum { MIN_RULE_BYTES = 16, MIN_REWRITE_BYTES = 3 };

typedef struct {
    char magic[8];
    uint32_t program_count;
} Header;

typedef struct {
    char digest[32];
    Place place;
} IndexEntry;

static void reject(Fields *fields) {
    fields->damaged = true;
    fields->next = fields->end;
}

uint64_t read_number(Fields *fields) {
    uint64_t number = 0;
    for (int shift = 0; shift < 64 && fields->next < fields->end; shift += 7) {
        unsigned char byte = *fields->next++;
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return number;
    }
    reject(fields);
    return 0;
}

const char *read_bytes(Fields *fields, size_t *size_out) {
    uint64_t size = read_number(fields);
    const char *bytes = (const char *)fields->next;
    if (size < (size_t)(fields->end - fields->next) && bytes[size] == '\0') {
        fields->next += size + 1;
    } else {
        reject(fields);
        bytes = "", size = 0;
    }
    if (size_out) *size_out = size;
    return bytes;
}

/* A count that the rest of the fields cannot hold is damage, and must not size an allocation. */
static size_t read_count(Fields *fields, size_t min_bytes_each) {
    uint64_t count = read_number(fields);
    if (count > (size_t)(fields->end - fields->next) / min_bytes_each) reject(fields);
    return fields->damaged ? 0 : count;
}

static Fields fields_in(const char *bytes, size_t size) {
    const unsigned char *start = (const unsigned char *)(bytes ? bytes : "");
    return (Fields){start, start + size, false};
}

static Text read_place(int file, Place place) {
    Text part = read_part(file, place.offset, place.size);
    if (part.data && checksum(part.data, part.size) != place.checksum) text_free(&part);
    return part;
}

static bool search_index(int file, const char *digest, IndexEntry *entry) {
    Header header;
    if (pread(file, &header, sizeof header, 0) != sizeof header || memcmp(header.magic, "LWSTWIN1", 8)) return false;
    for (uint64_t low = 0, high = header.program_count; low < high;) {
        uint64_t middle = (low + high) / 2;
        if (pread(file, entry, sizeof *entry, sizeof header + middle * sizeof *entry) != sizeof *entry) return false;
        int order = strncmp(digest, entry->digest, sizeof entry->digest);
        if (order == 0) return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

static int open_winners(const char *path) { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

Text winners_of_program(const char *path, const char *digest) {
    Text part = {0};
    IndexEntry entry;
    int file = open_winners(path);
    if (file < 0) return part;
    if (search_index(file, digest, &entry)) part = read_place(file, entry.place);
    close(file);
    /* The index has no checksum, so each part names its program again. */
    Fields fields = fields_in(part.data, part.size);
    if (strcmp(read_bytes(&fields, NULL), digest) != 0) text_free(&part);
    return part;
}

Text winners_of_binary(const char *path, const char *digest) {
    Text link = winners_of_program(path, digest), part = {0};
    Fields fields = fields_in(link.data, link.size);
    read_bytes(&fields, NULL);
    const char *program = read_bytes(&fields, NULL);
    if (!fields.damaged) part = winners_of_program(path, program);
    text_free(&link);
    return part;
}

/* A stored name has no spaces around it, and may lack the last details in its closing parenthesis. */
static bool is_stored_as(const char *name, const char *stored) {
    while (isspace((unsigned char)*name)) name++;
    while (*stored && *name == *stored) name++, stored++;
    if (strcmp(stored, ")") == 0) return *name == ',';
    while (isspace((unsigned char)*name)) name++;
    return !*name && !*stored;
}

static void read_rule(Fields *fields, Rule *rule, size_t rewrite_count) {
    rule->config_id = read_bytes(fields, NULL);
    rule->axes = read_number(fields);
    if (rule->axes < 1 || rule->axes > 3) return reject(fields);
    size_t *sizes[] = {rule->low,        rule->high,     rule->multiple,   rule->offset, rule->program_local_size,
                       rule->local_size, rule->per_item, rule->global_size};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        for (cl_uint axis = 0; axis < rule->axes; axis++) {
            uint64_t extent = read_number(fields);
            sizes[i][axis] = extent < SIZE_MAX ? extent : SIZE_MAX;
            if (sizes[i] != rule->offset && sizes[i] != rule->low && !extent != !sizes[i][0]) reject(fields);
        }
    }
    rule->rewrite = read_number(fields);
    rule->append_size = read_number(fields);
    rule->alignment = read_number(fields);
    rule->checks_overlap = read_number(fields);
    rule->arguments = *fields;
    for (size_t count = read_count(fields, 3); count; count--) read_number(fields), read_bytes(fields, NULL);
    for (size_t count = 2 * read_count(fields, 2); count; count--) read_number(fields);
    bool needs_rewrite = rule->per_item[0] || rule->global_size[0] || rule->append_size;
    if (rule->rewrite > rewrite_count || (needs_rewrite && !rule->rewrite) || !rule->alignment) reject(fields);
}

static KernelRules read_rules(Fields fields) {
    KernelRules found = {.rewrite_count = read_count(&fields, MIN_REWRITE_BYTES)};
    found.rewrites = calloc(found.rewrite_count + 1, sizeof *found.rewrites);
    for (size_t i = 0; found.rewrites && i < found.rewrite_count; i++) {
        found.rewrites[i].offset = read_number(&fields);
        found.rewrites[i].size = read_number(&fields);
        found.rewrites[i].checksum = read_number(&fields);
    }
    found.rule_count = read_count(&fields, MIN_RULE_BYTES);
    found.rules = calloc(found.rule_count + 1, sizeof *found.rules);
    for (size_t i = 0; found.rules && i < found.rule_count; i++)
        read_rule(&fields, &found.rules[i], found.rewrite_count);
    if (fields.damaged || !found.rewrites || !found.rules) kernel_rules_free(&found);
    return found;
}

KernelRules winners_of_kernel(const Text *program, const DeviceKey *device, const char *kernel) {
    Fields fields = fields_in(program->data, program->size);
    read_bytes(&fields, NULL);
    for (size_t count = read_count(&fields, 1); count; count--) {
        bool matches = true;
        for (int i = 0; i < DEVICE_NAMES; i++) matches &= is_stored_as(device->names[i], read_bytes(&fields, NULL));
        matches &= read_number(&fields) == device->compute_units;
        matches &= strcmp(read_bytes(&fields, NULL), kernel) == 0;
        size_t size;
        const char *rules = read_bytes(&fields, &size);
        if (matches) return read_rules(fields_in(rules, size));
    }
    return (KernelRules){0};
}

void kernel_rules_free(KernelRules *rules) {
    free(rules->rules);
    free(rules->rewrites);
    *rules = (KernelRules){0};
}

RewriteSource winners_rewrite(const char *path, Place place) {
    RewriteSource rewrite = {0};
    int file = open_winners(path);
    if (file < 0) return rewrite;
    rewrite.storage = read_place(file, place);
    close(file);
    Fields fields = fields_in(rewrite.storage.data, rewrite.storage.size);
    rewrite.text = read_bytes(&fields, NULL);
    rewrite.entry = read_bytes(&fields, NULL);
    rewrite.options = read_bytes(&fields, NULL);
    if (fields.damaged) rewrite.text = NULL;
    return rewrite;
}
