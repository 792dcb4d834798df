/* A program's build options. */
#pragma once

#include "hash.h"

/* Moves to the next word, and returns its length. Spaces in double quotes end no word. */
size_t next_option(const char **options);

/* Stands for the options that can still change a kernel's results when it is linked or loaded, in any order.
 * It is 0 if there are none. */
uint64_t late_options(const char *options);
