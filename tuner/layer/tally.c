#include "tally.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "files.h"

enum { MAX_PROBES = 64 };

_Static_assert(sizeof(Tally) == 256 * (1 + TALLY_SLOTS), "the header and each slot take 256 bytes");

Tally *tally;

void tally_open(const char *folder) {
    char path[PATH_MAX];
    struct stat status;
    int file = format_path(path, "%s/tally", folder) ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0) return;
    Tally *mapped = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_size == sizeof *mapped)
        mapped = mmap(NULL, sizeof *mapped, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (mapped == MAP_FAILED || memcmp(mapped->magic, "LWSTCAP2", sizeof mapped->magic) != 0 || !mapped->timing_period)
        return;
    mapped->processes++;
    tally = mapped;
}

Slot *tally_find(uint64_t key) {
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        Slot *slot = &tally->slots[(key + probe) % TALLY_SLOTS];
        uint64_t found = slot->key;
        if (!found || found == key) return found ? slot : NULL;
    }
    return NULL;
}

Slot *tally_add(uint64_t key, bool *is_new) {
    for (int probe = 0; key && probe < MAX_PROBES; probe++) {
        Slot *slot = &tally->slots[(key + probe) % TALLY_SLOTS];
        uint64_t found = slot->key;
        *is_new = !found && atomic_compare_exchange_strong(&slot->key, &found, key);
        if (*is_new || found == key) return slot;
    }
    return NULL;
}

uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
