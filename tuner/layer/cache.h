/* Records in the user's cache folder, which may vanish at any time. */
#pragma once

#include "text.h"

Text cache_read(const char *name, const char *suffix);
/* Tells whether the record is there, and if so keeps it from being pruned for a while. */
bool cache_touch(const char *name, const char *suffix);
void cache_write(const char *name, const char *suffix, const Text *content);
