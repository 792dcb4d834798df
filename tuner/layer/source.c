/* The digest is that of `Source.of` in model/source.py, and a test holds the two together.
 *
 * If the search ever misses a header, the tuner lacks it too, and then makes no winner. */
#include "source.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "build_variables.h"
#include "cache.h"
#include "dispatch.h"
#include "files.h"
#include "headers.h"
#include "options.h"
#include "sha256.h"

#define OWN_PROGRAM "// lwstune "

static const DigestName no_source = {"none"};
static const Source own_source = {.digest = {"lwstune"}, .is_ours = true};

/* Adds a word of the options, without the characters in `dropped`. */
static void add_without(Text *text, const char *word, size_t length, const char *dropped) {
    for (size_t i = 0; i < length; i++)
        if (!strchr(dropped, word[i])) text_add(text, &word[i], 1);
}

static void add_folder(HeaderSearch *search, const char *word, size_t length) {
    search->failed |= search->folder_count == MAX_FOLDERS;
    if (search->failed) return;
    Text *path = &search->folders[search->folder_count++];
    if (word[*word == '"'] != '/') text_format(path, "%s/", search->folders[0].data);
    add_without(path, word, length, "\"");
    search->failed |= path->failed;
}

static void add_macro(HeaderSearch *search, const char *word, size_t length) {
    const char *equals = memchr(word, '=', length);
    if (!equals) return;
    text_add(&search->macros, "\n", 1);
    add_without(&search->macros, word, equals - word, "\"\\");
    text_add(&search->macros, " ", 1);
    add_without(&search->macros, equals + 1, word + length - equals - 1, "\"\\\n");
}

static void add_part(Text *parts, const char *bytes, size_t size) {
    text_add(parts, "", 1);
    text_add(parts, bytes, size);
}

static void read_options(HeaderSearch *search, const char *word, Text *parts, Text *record) {
    bool follows_define = false;
    for (size_t length; (length = next_option(&word)); word += length) {
        if (strncmp(word, "-I", 2) == 0) {
            word += 2;
            length = next_option(&word);
            add_folder(search, word, length);
            continue;
        }
        size_t prefix = strncmp(word, "-D", 2) == 0 ? 2 : 0;
        if (prefix || follows_define) add_macro(search, word + prefix, length - prefix);
        follows_define = prefix == length;
        add_part(parts, word, length);
        json_bytes(record, word, length);
    }
}

static void add_headers(const HeaderSearch *search, Text *parts, Text *record) {
    for (const HeaderFile *file = search->files; file < search->files + search->file_count; file++) {
        add_part(parts, file->text.data, file->text.size);
        text_format(record, "[");
        json_string(record, file->path.data);
        json_bytes(record, file->text.data, file->text.size);
        json_close(record, "],");
    }
    if (search->file_count && search->has_choices) add_part(parts, search->choices.data, search->choices.size);
}

/* pyopencl ends a program with a constant of a random name, to get past the driver's cache. */
static size_t size_without_random_end(const Text *text) {
    static const char start[] = "\n\n__constant int pyopencl_defeat_cache_";
    size_t length = strlen(start) + 32 + strlen(" = 0;");
    bool found = text->size >= length && memcmp(text->data + text->size - length, start, strlen(start)) == 0;
    return text->size - (found ? length : 0);
}

/* The first 20 hex digits, as `digest_of` gives them. */
static DigestName sha256_name(const void *bytes, size_t size) {
    lwstune_sha256 hash = lwstune_sha256_start();
    lwstune_sha256_add(&hash, bytes, size);
    lwstune_sha256_finish(&hash);
    DigestName name = {0};
    snprintf(name.digits, sizeof name.digits, "%08x%08x%04x", hash.state[0], hash.state[1], hash.state[2] >> 16);
    return name;
}

Source source_of_text(const Text *given, const char *options) {
    if (strncmp(given->data, OWN_PROGRAM, strlen(OWN_PROGRAM)) == 0) return own_source;
    Source source = {.late_options = late_options(options)};
    HeaderSearch *search = calloc(1, sizeof *search);
    if (!search) return source;
    char current[PATH_MAX];
    const char *folder = getcwd(current, sizeof current) ? current : "/";
    text_format(&search->folders[search->folder_count++], "%s", folder);
    Text parts = plain_text(given->data, size_without_random_end(given)), *record = &source.record;
    search->failed = parts.failed || search->folders[0].failed;
    text_format(record, "{\"text\":");
    json_bytes(record, parts.data, parts.size);
    text_format(record, "\"flags\":[");
    read_options(search, options ? options : "", &parts, record);
    json_close(record, "],\"headers\":[");
    if (!search->failed) find_headers(search, parts.data); /* The text ends at the first zero byte. */
    if (!search->failed) add_headers(search, &parts, record);
    json_close(record, "],\"folders\":[");
    for (size_t i = 0; i < search->folder_count; i++) json_string(record, search->folders[i].data);
    json_close(record, "],");
    if (!search->failed && !parts.failed) source.digest = sha256_name(parts.data, parts.size);
    text_format(record, "\"digest\":\"%s\"}\n", source.digest.digits);
    if (record->failed || !*source.digest.digits) text_free(record), source = (Source){0};
    text_free(&parts);
    header_search_free(search);
    return source;
}

/* Gives the record of a source, for the test that compares it with Python's. The caller frees it. */
EXPORTED char *lwstune_source_record(char *text, const char *options) {
    return source_of_text(&(Text){.data = text, .size = strlen(text)}, options).record.data;
}

Source source_copy(const Source *source) {
    Source copy = *source;
    copy.record = (Text){0};
    if (source->record.data) text_add(&copy.record, source->record.data, source->record.size);
    return copy;
}

Digest binary_digest(const void *binary, size_t size) {
    Digest digest = {0};
    digest_add(&digest, binary, size);
    digest_add_string(&digest, build_variables() ? build_variables() : "?");
    return digest;
}

DigestName binary_name(Digest binary, uint64_t late_options) {
    digest_add(&binary, &late_options, sizeof late_options);
    return digest_name(binary);
}

static void remember_link(DigestName binary, DigestName program) {
    Text link = cache_read(binary.digits, ".binary");
    if (!link.data || strcmp(link.data, program.digits) != 0)
        cache_write(binary.digits, ".binary", &(Text){.data = program.digits, .size = strlen(program.digits)});
    text_free(&link);
}

void source_remember(const Source *source, const void *binary, size_t size) {
    if (source->record.data && !cache_touch(source->digest.digits, ".source"))
        cache_write(source->digest.digits, ".source", &source->record);
    Digest digest = binary_digest(binary, size);
    remember_link(binary_name(digest, 0), *source->digest.digits ? source->digest : no_source);
    if (source->late_options) remember_link(binary_name(digest, source->late_options), source->digest);
}

Source source_of_binary(DigestName binary, bool with_record) {
    Source source = {0};
    Text link = cache_read(binary.digits, ".binary");
    if (link.data && link.size < sizeof source.digest.digits) memcpy(source.digest.digits, link.data, link.size);
    text_free(&link);
    if (!*source.digest.digits) return source;
    if (strcmp(source.digest.digits, no_source.digits) == 0) return (Source){.cannot_be_followed = true};
    if (strcmp(source.digest.digits, own_source.digest.digits) == 0) return own_source;
    if (with_record)
        source.record = cache_read(source.digest.digits, ".source");
    else
        cache_touch(source.digest.digits, ".source");
    return source;
}
