/* A program's build options. */
#pragma once

#include "hash.h"
#include "text.h"

/* Moves to the next word, and returns its length. Spaces in double quotes end no word. */
size_t next_option(const char **options);

/* capture/layer_cache.py adds a word for pyopencl's cache, which would make the driver miss its own cache too.
 * Gives the options without that word. They are kept in `storage` if they had it. */
const char *without_cache_word(const char *options, Text *storage);

/* Stands for the options that can still change a kernel's results when it is linked or loaded, in any order.
 * It is 0 if there are none. */
uint64_t late_options(const char *options);
