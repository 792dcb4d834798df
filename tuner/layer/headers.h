/* Finds the headers that a text may include. compiler/headers.py does the same, step for step, and says why. */
#pragma once

#include "text.h"

enum { MAX_FOLDERS = 64, MAX_HEADERS = 1024 };

typedef struct {
    Text path, text;
} HeaderFile;

typedef struct {
    Text folders[MAX_FOLDERS]; /* the current one first */
    HeaderFile files[MAX_HEADERS];
    size_t folder_count, file_count;
    Text macros; /* a line break, a name, a space and a value for each */
    Text choices;
    bool has_choices, failed;
} HeaderSearch;

/* The text without a byte order mark, and with plain line breaks. */
Text plain_text(const char *bytes, size_t size);

/* The caller has given the search its folders, and the macros of the options. */
void find_headers(HeaderSearch *search, const char *text);
void header_search_free(HeaderSearch *search);
