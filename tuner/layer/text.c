#include "text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *text_extend(Text *text, size_t size) {
    if (text->failed) return NULL;
    if (size >= text->capacity - text->size) {
        size_t capacity = text->size * 2 + size + 64;
        char *data = capacity > size ? realloc(text->data, capacity) : NULL;
        text->failed = !data;
        if (!data) return NULL;
        text->data = data;
        text->capacity = capacity;
    }
    text->size += size;
    text->data[text->size] = '\0';
    return text->data + text->size - size;
}

void text_add(Text *text, const void *bytes, size_t size) {
    char *end = text_extend(text, size);
    if (end && size) memcpy(end, bytes, size);
}

void text_format(Text *text, const char *format, ...) {
    va_list values;
    char *formatted;
    va_start(values, format);
    int size = vasprintf(&formatted, format, values);
    va_end(values);
    if (size < 0) {
        text->failed = true;
        return;
    }
    text_add(text, formatted, size);
    free(formatted);
}

void text_free(Text *text) {
    free(text->data);
    *text = (Text){0};
}

void json_bytes(Text *text, const char *bytes, size_t size) {
    size_t copied = 0;
    text_add(text, "\"", 1);
    for (size_t at = 0; at < size; at++) {
        unsigned char byte = bytes[at];
        if (byte >= ' ' && byte != '"' && byte != '\\') continue;
        text_add(text, bytes + copied, at - copied);
        if (byte == '\n')
            text_add(text, "\\n", 2);
        else
            text_format(text, "\\u%04x", byte);
        copied = at + 1;
    }
    if (copied < size) text_add(text, bytes + copied, size - copied);
    text_add(text, "\",", 2);
}

void json_string(Text *text, const char *string) { json_bytes(text, string, string ? strlen(string) : 0); }

void json_sizes(Text *text, const size_t *sizes, size_t count) {
    text_add(text, "[", 1);
    for (size_t i = 0; i < count; i++) text_format(text, "%zu,", sizes[i]);
    json_close(text, "],");
}

void json_close(Text *text, const char *closing) {
    if (text->size && text->data[text->size - 1] == ',') text->size--;
    text_add(text, closing, strlen(closing));
}
