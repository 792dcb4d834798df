#include "options.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

size_t next_option(const char **options) {
    while (isspace((unsigned char)**options)) ++*options;
    size_t length = 0;
    for (bool quoted = false; (*options)[length] && (quoted || !isspace((unsigned char)(*options)[length])); length++)
        quoted ^= (*options)[length] == '"';
    return length;
}

const char *without_cache_word(const char *options, Text *storage) {
    const char *word = options ? strstr(options, " -I/lwstune-") : NULL;
    if (word) text_format(storage, "%.*s%s", (int)(word - options), options, strchrnul(word + 1, ' '));
    return storage->data ? storage->data : options;
}

static bool is_early(const char *word) {
    static const char *const starts[] = {"-D", "-U", "-I", "-W", "-w", "-cl-std=", "-cl-kernel-arg-info"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(word, starts[i], strlen(starts[i])) == 0) return true;
    return false;
}

uint64_t late_options(const char *options) {
    uint64_t sum = 0;
    for (size_t length; options && (length = next_option(&options)); options += length) {
        Digest digest = {0};
        digest_add(&digest, options, length);
        if (!is_early(options)) sum += digest.low;
        if (length == 2 && *options == '-' && strchr("DUI", options[1]))
            options += length, length = next_option(&options);
    }
    return sum;
}
