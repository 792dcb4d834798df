/* Damages a winners file at random, and reads and applies what is left. Usage: FILE DIGEST ROUNDS.
 * Checksums would stop nearly all damage, so the program's part is also damaged after it has passed its checksum. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../tuner/layer/files.h"
#include "../../tuner/layer/rules.h"

static const DeviceKey device = {{"platform", " name (chip, DRM 3.49, 6.1.0) ", "driver", "version"}, 2};
static size_t rules_applied, rewrites_read;

/* The copy has its exact size, so that the sanitizer sees any read past its end. */
static Text damaged(const Text *whole) {
    size_t size = rand() % 8 ? whole->size : rand() % whole->size + 1;
    char *bytes = memcpy(malloc(size), whole->data, size);
    for (int changes = rand() % 4; changes; changes--) {
        size_t at = rand() % size, run = rand() % 8 ? 1 : rand() % 12;
        memset(bytes + at, (int[]){0, 1, 0xFF, rand()}[rand() % 4], run < size - at ? run : size - at);
    }
    return (Text){.data = bytes, .size = size};
}

static void apply(const Text *program, const char *path) {
    Entry entry = {.winners = winners_of_kernel(program, &device, "add")};
    Argument arguments[3] = {0};
    Memory memories[2];
    for (int i = 0; i < 2; i++) {
        void *handle = &memories[i];
        memories[i] =
            (Memory){{.kind = OBJECT_MEMORY, .handle = handle}, {.allocation = i + 1, .origin = 16, .size = 64}};
        object_track(handle);
        argument_set(&arguments[i], sizeof handle, &handle);
    }
    argument_set(&arguments[2], sizeof(int), &(int){7});
    Kernel kernel = {.argument_count = 3, .arguments = arguments};
    Launch launch = {.kernel = &kernel, .entry = &entry, .axes = 2, .geometry.size = {100, 50}};
    lwstune_launch step;
    const Rule *rule = find_rule(&launch, &step);
    rules_applied += rule != NULL;
    for (size_t i = 0; rule && i < step.argument_count; i++) {
        long long storage;
        lwstune_argument argument = lwstune_read_argument(&step.arguments, launch.geometry.size, &storage);
        if (argument.value) checksum(argument.value, argument.size);
    }
    if (rule && step.build && path) {
        RewriteSource rewrite = winners_rewrite(path, entry.winners.rewrites[step.build - 1]);
        if (rewrite.text && strcmp(rewrite.text, "the rewrite") != 0) abort();
        rewrites_read += rewrite.text != NULL;
        text_free(&rewrite.storage);
    }
    for (int i = 0; i < 3; i++) text_free(&arguments[i].value);
    kernel_rules_free(&entry.winners);
}

int main(int count, char **words) {
    if (count != 4) return 2;
    Text file = read_file(words[1]), program = winners_of_program(words[1], words[2]);
    for (int round = 0; round < atoi(words[3]); round++) {
        Text part = damaged(&program);
        apply(&part, NULL);
        text_free(&part);
        if (round % 32) continue;
        Text broken = damaged(&file);
        if (!write_file(words[1], broken.data, broken.size)) return 1;
        part = round % 64 ? winners_of_binary(words[1], "b1") : winners_of_program(words[1], words[2]);
        if (part.data && (part.size != program.size || memcmp(part.data, program.data, part.size))) abort();
        apply(&part, words[1]);
        text_free(&part);
        text_free(&broken);
    }
    text_free(&file);
    text_free(&program);
    printf("%zu %zu\n", rules_applied, rewrites_read);
}
