/* What a program was built from. */
#pragma once

#include "hash.h"
#include "text.h"

typedef struct {
    DigestName digest; /* empty if the source is not known */
    Text record; /* the content of the capture's .program file; null if it is not at hand */
    uint64_t late_options;
    bool cannot_be_followed; /* The layer saw its binary being made, and did not know the source even then. */
    bool is_ours; /* lwstune's runtime marks its own programs, since it has already chosen how to launch them. */
} Source;

/* Reads the headers that the text may include, as they are now. */
Source source_of_text(const Text *text, const char *options);
Source source_copy(const Source *source);

/* A program that caches its binaries shows its source only once, so the layer remembers where each came from.
 * A binary leads back to its source if it is built with the same late options as that was, or with none. */
Digest binary_digest(const void *binary, size_t size);
DigestName binary_name(Digest binary, uint64_t late_options);
void source_remember(const Source *source, const void *binary, size_t size);
Source source_of_binary(DigestName binary, bool with_record);
