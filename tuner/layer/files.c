#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "hash.h"

enum { CHECKSUM_DIGITS = 8, BLOCK_BYTES = 1 << 18 };

bool format_path(char path[PATH_MAX], const char *format, ...) {
    va_list values;
    va_start(values, format);
    int size = vsnprintf(path, PATH_MAX, format, values);
    va_end(values);
    return size >= 0 && size < PATH_MAX;
}

Text read_part(int file, uint64_t offset, uint64_t size) {
    Text text = {0};
    struct stat status;
    if (size > MAX_FILE_BYTES || fstat(file, &status) != 0 || offset + size > (uint64_t)status.st_size) return text;
    if (!text_extend(&text, size) || pread(file, text.data, size, offset) != (ssize_t)size) text_free(&text);
    return text;
}

Text read_file(const char *path) {
    Text text = {0};
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return text;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return text;
    text = read_part(file, 0, status.st_size);
    close(file);
    return text;
}

/* Blocks of zeros become holes, which cost neither time nor space. */
static bool write_blocks(int file, const char *bytes, size_t size) {
    for (size_t at = 0; at < size;) {
        ssize_t count = size - at < BLOCK_BYTES ? size - at : BLOCK_BYTES;
        if (bytes[at] || memcmp(bytes + at, bytes + at + 1, count - 1)) count = pwrite(file, bytes + at, count, at);
        if (count > 0)
            at += count;
        else if (errno != EINTR)
            return false;
    }
    return ftruncate(file, size) == 0;
}

bool write_file(const char *path, const char *bytes, size_t size) {
    char draft[PATH_MAX];
    struct rlimit limit; /* Going past it would kill the program. */
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size > limit.rlim_cur) return false;
    int file = format_path(draft, "%s.XXXXXX", path) ? mkostemp(draft, O_CLOEXEC) : -1;
    if (file < 0) return false;
    bool written = write_blocks(file, bytes, size);
    if (close(file) == 0 && written && rename(draft, path) == 0) return true;
    unlink(draft);
    return false;
}

Text read_record(const char *path) {
    Text text = read_file(path);
    if (text.size >= CHECKSUM_DIGITS) {
        text.size -= CHECKSUM_DIGITS;
        bool whole = strtoul(text.data + text.size, NULL, 16) == checksum(text.data, text.size);
        text.data[text.size] = '\0';
        if (whole) return text;
    }
    text_free(&text);
    return text;
}

bool write_record(const char *path, const Text *content) {
    if (content->failed) return false;
    Text record = {0};
    text_add(&record, content->data, content->size);
    text_format(&record, "%08x", checksum(content->data, content->size));
    bool written = !record.failed && write_file(path, record.data, record.size);
    text_free(&record);
    return written;
}
