/* Bytes that grow. If memory runs out, the text is marked as failed and later additions do nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    char *data; /* followed by a zero byte; null while nothing was added */
    size_t size, capacity;
    bool failed;
} Text;

/* Makes the text longer, and returns the new part or null. */
char *text_extend(Text *text, size_t size);
void text_add(Text *text, const void *bytes, size_t size);
void text_format(Text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_free(Text *text);

/* Each JSON value is followed by a comma, which `json_close` removes from the last. */
void json_bytes(Text *text, const char *bytes, size_t size);
void json_string(Text *text, const char *string);
void json_sizes(Text *text, const size_t *sizes, size_t count);
void json_close(Text *text, const char *closing);
