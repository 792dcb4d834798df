/* What a program was built from. */
#pragma once

#include "hash.h"
#include "text.h"

typedef struct {
    DigestName digest; /* empty if the source is not known */
    Text record; /* the content of the capture's .program file */
} Source;

/* Reads the headers that the text may include, as they are now. */
Source source_of_text(const Text *text, const char *options);

/* lwstune's runtime marks its own programs, since it has already chosen how to launch them. */
bool source_is_ours(const Source *source);

/* A program that caches its binaries shows its source only once, so the layer remembers where each came from. */
DigestName binary_name(const void *binary, size_t size);
void source_remember(const Source *source, const void *binary, size_t size);
Source source_of_binary(DigestName binary);
