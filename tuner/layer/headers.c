#include "headers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"

enum { DEEPEST_MACRO = 4 };

static void scan(HeaderSearch *search, const char *text, const char *here);

Text plain_text(const char *bytes, size_t size) {
    Text text = {0};
    if (size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0) bytes += 3, size -= 3;
    for (const char *found; (found = memmem(bytes, size, "\r\n", 2)); size -= found + 1 - bytes, bytes = found + 1)
        text_add(&text, bytes, found - bytes);
    text_add(&text, bytes, size);
    return text;
}

static Text without_continuations(const char *text) {
    Text joined = {0};
    for (const char *slash; (slash = strchr(text, '\\'));) {
        const char *after = slash + 1 + strspn(slash + 1, " \t");
        text_add(&joined, text, slash - text + (*after != '\n'));
        text = *after == '\n' ? after + 1 : slash + 1;
    }
    text_add(&joined, text, strlen(text));
    return joined;
}

/* The end of the literal that starts here, or the next character if it is not closed on its line. */
static char *after_literal(char *start) {
    char *at = start + 1;
    while (*at && *at != '\n' && *at != *start) at += *at == '\\' && at[1] ? 2 : 1;
    return *at == *start ? at + 1 : start + 1;
}

static void blank_comments(char *text) {
    for (char *at = text; (at = strpbrk(at, "/\"'"));) {
        if (*at != '/') {
            at = after_literal(at);
        } else if (at[1] == '/' || at[1] == '*') {
            char *end = at[1] == '/' ? strchr(at, '\n') : strstr(at + 2, "*/");
            size_t length = !end ? strlen(at) : (size_t)(end - at) + (at[1] == '*' ? 2 : 0);
            at = (char *)memset(at, ' ', length) + length;
        } else {
            at++;
        }
    }
}

/* The number of the file of this name in this folder, counted from 1; 0 if there is none. */
static size_t find_file(HeaderSearch *search, const char *folder, const char *name) {
    char given[PATH_MAX], real[PATH_MAX], path[PATH_MAX];
    if (!format_path(given, "%s/%s", *name == '/' ? "" : folder, name)) return 0;
    char *last = strrchr(given, '/');
    *last = '\0';
    if (!realpath(*given ? given : "/", real) || !format_path(path, "%s/%s", real[1] ? real : "", last + 1)) return 0;
    for (size_t i = 0; i < search->file_count; i++)
        if (strcmp(search->files[i].path.data, path) == 0) return i + 1;
    Text bytes = read_file(path);
    if (!bytes.data) return 0;
    HeaderFile file = {.text = plain_text(bytes.data, bytes.size)};
    text_free(&bytes);
    text_format(&file.path, "%s", path);
    if (search->file_count == MAX_HEADERS || file.path.failed || file.text.failed) {
        search->failed = true;
        text_free(&file.path);
        text_free(&file.text);
        return 0;
    }
    size_t number = ++search->file_count;
    search->files[number - 1] = file;
    scan(search, file.text.data, real);
    return number;
}

static void look_up(HeaderSearch *search, const char *name, const char *here) {
    Text places = {0};
    size_t first = 0;
    bool are_several = false;
    for (size_t place = 0; place <= search->folder_count; place++) {
        size_t number = find_file(search, place ? search->folders[place - 1].data : here, name);
        if (!number) continue;
        text_format(&places, "%c%zu", "bcf"[place < 2 ? place : 2], number);
        if (!first) first = number;
        are_several |= number != first;
    }
    if (are_several)
        text_format(&search->choices, "%s,", places.failed ? "" : places.data);
    else
        text_format(&search->choices, "%zu,", first);
    search->has_choices |= are_several || !first;
    search->failed |= places.failed;
    text_free(&places);
}

static void look_up_words(HeaderSearch *search, const char *operand, const char *here, int depth);

/* Looks up a word again, with each value that a macro may give its first part. */
static void expand(HeaderSearch *search, const char *word, const char *here, int depth) {
    size_t head = strcspn(word, "/"), end = search->macros.size;
    for (size_t at = 0; at < end; at += 1 + strcspn(search->macros.data + at + 1, "\n")) {
        const char *name = search->macros.data + at + 1;
        if (strcspn(name, " ") != head || strncmp(name, word, head) != 0) continue;
        Text operand = {0};
        text_format(&operand, "%.*s%s", (int)strcspn(name + head + 1, "\n"), name + head + 1, word + head);
        search->failed |= operand.failed;
        if (!operand.failed) look_up_words(search, operand.data, here, depth + 1);
        text_free(&operand);
    }
}

static void look_up_words(HeaderSearch *search, const char *operand, const char *here, int depth) {
    while (*operand) {
        const char *closing =
            *operand == '"' || *operand == '<' ? strchr(operand + 1, *operand == '<' ? '>' : '"') : NULL;
        size_t length = closing ? (size_t)(closing - ++operand) : strcspn(operand, " \t\"<>(),");
        char word[PATH_MAX];
        if (length && format_path(word, "%.*s", (int)length, operand)) {
            look_up(search, word, here);
            if (!closing && depth < DEEPEST_MACRO) expand(search, word, here, depth);
        }
        operand += length + (closing || !length);
    }
}

/* Returns the length of the name at the start of this text. */
static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_') length++;
    return length;
}

static const char *after_spaces(const char *text) { return text + strspn(text, " \t\f\v"); }

static void read_line(HeaderSearch *search, const char *line, const char *here) {
    line = after_spaces(line);
    if (*line != '#' && strncmp(line, "%:", 2) != 0) return;
    const char *directive = after_spaces(line + (*line == '#' ? 1 : 2));
    const char *operand = after_spaces(directive + name_length(directive)), *test = strstr(operand, "__has_include");
    if (strncmp(directive, "define", strlen("define")) == 0) {
        int length = name_length(operand), rest = strlen(operand + length);
        while (rest && isspace((unsigned char)operand[length + rest - 1])) rest--;
        text_format(&search->macros, "\n%.*s %.*s", length, operand, rest, operand + length);
    }
    if (strncmp(directive, "include", strlen("include")) == 0)
        look_up_words(search, operand, here, 0);
    else if (test)
        look_up_words(search, test + strlen("__has_include"), here, 0);
}

static void scan(HeaderSearch *search, const char *text, const char *here) {
    Text lines = without_continuations(text);
    search->failed |= lines.failed;
    if (!lines.failed) blank_comments(lines.data);
    for (char *rest = lines.data; rest && !search->failed;) read_line(search, strsep(&rest, "\n"), here);
    text_free(&lines);
}

void find_headers(HeaderSearch *search, const char *text) {
    if (strstr(text, "include")) scan(search, text, search->folders[0].data);
    search->failed |= search->macros.failed || search->choices.failed;
}

void header_search_free(HeaderSearch *search) {
    for (size_t i = 0; i < search->folder_count; i++) text_free(&search->folders[i]);
    for (size_t i = 0; i < search->file_count; i++) {
        text_free(&search->files[i].path);
        text_free(&search->files[i].text);
    }
    text_free(&search->macros);
    text_free(&search->choices);
    free(search);
}
