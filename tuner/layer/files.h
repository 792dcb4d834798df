/* Files that are private to the user, and that appear whole or not at all. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "text.h"

enum { MAX_FILE_BYTES = 1 << 28 };

/* False if the path is too long. */
bool format_path(char path[PATH_MAX], const char *format, ...) __attribute__((format(printf, 2, 3)));

/* On any error, these give a text whose data is null. */
Text read_file(const char *path);
Text read_part(int file, uint64_t offset, uint64_t size);

bool write_file(const char *path, const char *bytes, size_t size);

/* A record is followed by its checksum, as eight hex digits. */
Text read_record(const char *path);
bool write_record(const char *path, const Text *content);
