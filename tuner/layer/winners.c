#include "winners.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "hash.h"

enum { MIN_RULE_BYTES = 17, MIN_TEXT_BYTES = 2 };

typedef struct {
    char magic[8];
    uint32_t rules_version, part_count;
} Header;

typedef struct {
    char digest[32];
    uint32_t offset, size, checksum;
} IndexEntry;

static const char *read_text(lwstune_fields *fields) { return (const char *)lwstune_read_bytes(fields).next; }

/* A count that the rest of the fields cannot hold is damage, and must not size an allocation. */
static size_t read_count(lwstune_fields *fields, size_t min_bytes_each) {
    size_t count = lwstune_read_size(fields);
    return count <= (size_t)(fields->end - fields->next) / min_bytes_each ? count : (size_t)lwstune_fail(fields);
}

/* The fields of a part that follow its digest. */
static lwstune_fields content_of(const Text *part) {
    lwstune_fields fields = lwstune_fields_in(part->data, part->size);
    read_text(&fields);
    return fields;
}

/* hatch_build.py defines RULES_VERSION as model/rule.py does. */
static bool search_index(int file, const char *digest, IndexEntry *entry) {
    Header header;
    if (pread(file, &header, sizeof header, 0) != sizeof header || memcmp(header.magic, "LWSTWIN2", 8) != 0 ||
        header.rules_version != RULES_VERSION)
        return false;
    for (uint64_t low = 0, high = header.part_count; low < high;) {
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

/* Its data is null if the file has no such part, or a damaged one. */
static Text find_part(const char *path, const char *digest) {
    Text part = {0};
    IndexEntry entry;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return part;
    if (search_index(file, digest, &entry)) part = read_part(file, entry.offset, entry.size);
    close(file);
    if (!part.data) return part;
    /* The index has no checksum, so each part starts with its digest again. */
    lwstune_fields fields = lwstune_fields_in(part.data, part.size);
    if (checksum(part.data, part.size) != entry.checksum || strcmp(read_text(&fields), digest) != 0) text_free(&part);
    return part;
}

Text winners_of_program(const char *path, const char *digest) { return find_part(path, digest); }

Text winners_of_binary(const char *path, const char *digest) {
    Text link = find_part(path, digest), part = {0};
    lwstune_fields fields = content_of(&link);
    const char *program = read_text(&fields);
    if (!fields.failed) part = find_part(path, program);
    text_free(&link);
    return part;
}

static KernelRules read_rules(lwstune_fields fields) {
    KernelRules found = {.rewrite_count = read_count(&fields, MIN_TEXT_BYTES)};
    found.rewrites = calloc(found.rewrite_count + 1, sizeof *found.rewrites);
    for (size_t i = 0; found.rewrites && i < found.rewrite_count; i++) found.rewrites[i] = read_text(&fields);
    found.rule_count = read_count(&fields, MIN_RULE_BYTES);
    found.rules = calloc(found.rule_count + 1, sizeof *found.rules);
    for (size_t i = 0; found.rules && i < found.rule_count; i++) {
        found.rules[i].config_id = read_text(&fields);
        lwstune_read_rule(&fields, &found.rules[i].encoded);
    }
    if (fields.failed || !found.rewrites || !found.rules) kernel_rules_free(&found);
    return found;
}

KernelRules winners_of_kernel(const Text *program, const DeviceKey *device, const char *kernel) {
    lwstune_fields fields = content_of(program);
    while (lwstune_has_more(&fields)) {
        bool matches = true;
        for (int i = 0; i < DEVICE_NAMES; i++) matches &= lwstune_is_stored_as(device->names[i], read_text(&fields));
        matches &= lwstune_read_number(&fields) == device->compute_units;
        matches &= strcmp(read_text(&fields), kernel) == 0;
        lwstune_fields rules = lwstune_read_bytes(&fields);
        if (matches) return read_rules(rules);
    }
    return (KernelRules){0};
}

void kernel_rules_free(KernelRules *rules) {
    free(rules->rules);
    free(rules->rewrites);
    *rules = (KernelRules){0};
}

RewriteSource winners_rewrite(const char *path, const char *digest) {
    RewriteSource rewrite = {.storage = find_part(path, digest)};
    lwstune_fields fields = content_of(&rewrite.storage);
    rewrite.text = read_text(&fields);
    rewrite.entry = read_text(&fields);
    rewrite.options = read_text(&fields);
    if (fields.failed) rewrite.text = NULL;
    return rewrite;
}
