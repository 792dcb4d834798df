/* The digest covers the text, the options and the headers, but no folder's name, so a program can be moved.
 *
 * The search for headers is rough, and finds more files than the compiler reads. If it ever misses one, nothing goes
 * wrong: the tuner preprocesses with the saved headers alone, and makes no winner when one is lacking. */
#include "source.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dispatch.h"
#include "files.h"

enum { MAX_FOLDERS = 64, MAX_HEADERS = 1024 };

typedef struct {
    Digest digest;
    Text record;
    const char *options;
    char *folders[MAX_FOLDERS];
    size_t folder_count, header_count;
    struct {
        dev_t device;
        ino_t inode;
    } headers[MAX_HEADERS];
} Search;

static void scan(Search *search, const char *text, const char *folder);

static void add_header(Search *search, const char *folder, const char *name, int length) {
    struct stat status;
    Text path = {0};
    text_format(&path, "%s/%.*s", *name == '/' ? "" : folder, length - (*name == '/'), name + (*name == '/'));
    bool is_new = !path.failed && stat(path.data, &status) == 0 && S_ISREG(status.st_mode);
    for (size_t i = 0; is_new && i < search->header_count; i++)
        is_new = search->headers[i].device != status.st_dev || search->headers[i].inode != status.st_ino;
    if (is_new && search->header_count == MAX_HEADERS) search->record.failed = true;
    Text header = is_new && !search->record.failed ? read_file(path.data) : (Text){0};
    if (header.data) {
        search->headers[search->header_count].device = status.st_dev;
        search->headers[search->header_count++].inode = status.st_ino;
        digest_add(&search->digest, name, length);
        digest_add(&search->digest, header.data, header.size);
        text_format(&search->record, "[");
        json_string(&search->record, path.data);
        json_bytes(&search->record, header.data, header.size);
        json_close(&search->record, "],");
        *strrchr(path.data, '/') = '\0';
        scan(search, header.data, path.data);
    }
    text_free(&header);
    text_free(&path);
}

/* Compilers differ in which of several files of one name they take, so all of them count. */
static void add_headers_named(Search *search, const char *opening, const char *folder) {
    int length = strcspn(opening + 1, "\">\n\\");
    if (length == 0 || length > NAME_MAX * 4) return;
    add_header(search, folder, opening + 1, length);
    for (size_t i = 0; i < search->folder_count; i++) add_header(search, search->folders[i], opening + 1, length);
}

static void add_every_quoted_name(Search *search, const char *text, const char *folder) {
    for (const char *at = text; (at = strpbrk(at, "\"<")); at++)
        if (strchr("\">\\", at[1 + strcspn(at + 1, "\">\\\n;")])) add_headers_named(search, at, folder);
}

static void scan(Search *search, const char *text, const char *folder) {
    bool computed = false;
    for (const char *at = text; (at = strstr(at, "include"));) {
        const char *before = at;
        while (before > text && isblank((unsigned char)before[-1])) before--;
        at += strlen("include");
        at += strspn(at, " \t(");
        if (*at == '"' || *at == '<')
            add_headers_named(search, at, folder);
        else if (before > text && before[-1] == '#')
            computed = true;
    }
    /* A macro gives the file's name. */
    if (computed) add_every_quoted_name(search, text, folder);
    if (computed) add_every_quoted_name(search, search->options, folder);
}

/* Moves to the next word of the options, and returns its length. Spaces in double quotes end no word. */
static size_t next_word(const char **options) {
    while (isspace((unsigned char)**options)) ++*options;
    size_t length = 0;
    for (bool quoted = false; (*options)[length] && (quoted || !isspace((unsigned char)(*options)[length])); length++)
        quoted ^= (*options)[length] == '"';
    return length;
}

static void add_folder(Search *search, const char *name, int length) {
    if (length >= 2 && *name == '"') name++, length -= 2;
    Text path = {0};
    if (*name != '/') text_format(&path, "%s/", search->folders[0]);
    text_add(&path, name, length);
    if (path.failed || search->folder_count == MAX_FOLDERS) {
        search->record.failed = true;
        text_free(&path);
    } else {
        search->folders[search->folder_count++] = path.data;
    }
}

static void split_options(Search *search) {
    const char *word = search->options;
    for (size_t length; (length = next_word(&word)); word += length) {
        if (strncmp(word, "-I", 2) == 0) {
            word += 2;
            length = next_word(&word);
            add_folder(search, word, length);
        } else {
            digest_add(&search->digest, word, length);
            json_bytes(&search->record, word, length);
        }
    }
}

/* pyopencl ends a program with a constant of a random name, to get past the driver's cache. */
static size_t size_without_random_end(const Text *text) {
    static const char start[] = "\n\n__constant int pyopencl_defeat_cache_";
    size_t length = strlen(start) + 32 + strlen(" = 0;");
    bool found = text->size >= length && memcmp(text->data + text->size - length, start, strlen(start)) == 0;
    return text->size - (found ? length : 0);
}

Source source_of_text(const Text *text, const char *options) {
    Source source = {0};
    Search *search = calloc(1, sizeof *search);
    if (!search) return source;
    Text *record = &search->record;
    char *current = getcwd(NULL, 0);
    search->folders[search->folder_count++] = current ? current : strdup("/");
    search->options = options ? options : "";
    if (search->folders[0]) {
        size_t size = size_without_random_end(text);
        digest_add(&search->digest, text->data, size);
        text_format(record, "{\"text\":");
        json_bytes(record, text->data, size);
        text_format(record, "\"flags\":[");
        split_options(search);
        json_close(record, "],\"headers\":[");
        digest_add(&search->digest, "", 0);
        scan(search, text->data, search->folders[0]);
        json_close(record, "],\"folders\":[");
        for (size_t i = 0; i < search->folder_count; i++) json_string(record, search->folders[i]);
        json_close(record, "],");
        text_format(record, "\"digest\":\"%s\"}\n", digest_name(search->digest).digits);
    }
    if (record->data && !record->failed)
        source = (Source){digest_name(search->digest), *record};
    else
        text_free(record);
    for (size_t i = 0; i < search->folder_count; i++) free(search->folders[i]);
    free(search);
    return source;
}

/* Lets Python give a program the same digest where the layer is not running. The caller frees the result. */
EXPORTED char *lwstune_source_record(char *text, const char *options) {
    return source_of_text(&(Text){.data = text, .size = strlen(text)}, options).record.data;
}

bool source_is_ours(const Source *source) {
    static const char start[] = "{\"text\":\"// lwstune ";
    return source->record.data && strncmp(source->record.data, start, strlen(start)) == 0;
}

DigestName binary_name(const void *binary, size_t size) {
    Digest digest = {0};
    digest_add(&digest, binary, size);
    return digest_name(digest);
}

void source_remember(const Source *source, const void *binary, size_t size) {
    if (source->record.data) cache_write(binary_name(binary, size).digits, ".source", &source->record);
}

Source source_of_binary(DigestName binary) {
    Source source = {.record = cache_read(binary.digits, ".source")};
    size_t digits = sizeof source.digest.digits - 1, from_end = digits + strlen("\"}\n");
    if (source.record.size > from_end)
        memcpy(source.digest.digits, source.record.data + source.record.size - from_end, digits);
    return source;
}
