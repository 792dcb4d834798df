#include "cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"

enum { MAX_CACHE_BYTES = 1 << 29, BYTES_BETWEEN_PRUNINGS = 1 << 24, BLOCK_BYTES = 4096 };

static bool cache_path(char path[PATH_MAX], const char *name, const char *suffix) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && *cache == '/') return format_path(path, "%s/lwstune/layer/%s%s", cache, name, suffix);
    return home && *home == '/' && format_path(path, "%s/.cache/lwstune/layer/%s%s", home, name, suffix);
}

static double used_at(const struct stat *status) { return status->st_mtim.tv_sec + status->st_mtim.tv_nsec / 1e9; }

/* If the cache is larger than `most_bytes`, removes the older half of its time span. Tells whether any file went. */
static bool prune_once(DIR *folder, int64_t most_bytes) {
    struct stat status;
    int64_t bytes = 0;
    double oldest = 1e300, newest = 0;
    bool removed = false;
    rewinddir(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) != 0 || !S_ISREG(status.st_mode)) continue;
        bytes += status.st_size + BLOCK_BYTES;
        if (used_at(&status) < oldest) oldest = used_at(&status);
        if (used_at(&status) > newest) newest = used_at(&status);
    }
    rewinddir(folder);
    for (struct dirent *entry; bytes > most_bytes && (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && used_at(&status) <= (oldest + newest) / 2)
            removed |= unlinkat(dirfd(folder), entry->d_name, 0) == 0;
    return removed;
}

/* Listing the folder takes time, so each pruning leaves room for a number of records. */
static void make_room(int64_t bytes) {
    static _Atomic int64_t room;
    char path[PATH_MAX];
    if ((room -= bytes + BLOCK_BYTES) >= 0) return;
    room = BYTES_BETWEEN_PRUNINGS;
    DIR *folder = cache_path(path, "", "") ? opendir(path) : NULL;
    if (!folder) return;
    while (prune_once(folder, MAX_CACHE_BYTES - BYTES_BETWEEN_PRUNINGS - bytes)) continue;
    closedir(folder);
}

bool cache_touch(const char *name, const char *suffix) {
    char path[PATH_MAX];
    return cache_path(path, name, suffix) && utimensat(AT_FDCWD, path, NULL, 0) == 0;
}

Text cache_read(const char *name, const char *suffix) {
    char path[PATH_MAX];
    if (!cache_path(path, name, suffix)) return (Text){0};
    Text record = read_record(path);
    if (record.data)
        cache_touch(name, suffix);
    else
        unlink(path); /* If it is damaged, it must be written anew. */
    return record;
}

void cache_write(const char *name, const char *suffix, const Text *content) {
    char path[PATH_MAX];
    if (!cache_path(path, name, suffix)) return;
    make_room(content->size);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    write_record(path, content);
}
