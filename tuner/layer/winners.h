/* Reads the winners file, which capture/winners_file.py specifies. It calls no OpenCL, and ignores damaged parts. */
#pragma once

#include <stdatomic.h>

#include "device.h"
#include "matcher.h"
#include "text.h"

typedef struct {
    lwstune_rule encoded;
    const char *config_id;
    atomic_int error; /* with which the driver refused this rule, while it took the original */
} Rule;

typedef struct {
    Rule *rules;
    const char **rewrites; /* their digests; a step's build counts them from 1 */
    size_t rule_count, rewrite_count;
} KernelRules;

typedef struct {
    Text storage;
    const char *text, *entry, *options;
} RewriteSource;

/* All rules for one program. Its data is null if there are none. */
Text winners_of_program(const char *path, const char *digest);
/* The same for a binary that was built from such a program, on the machine that wrote the file. */
Text winners_of_binary(const char *path, const char *digest);
/* The result points into `program`. */
KernelRules winners_of_kernel(const Text *program, const DeviceKey *device, const char *kernel);
void kernel_rules_free(KernelRules *rules);
/* Its text is null if the file has been replaced by one that lacks this rewrite. */
RewriteSource winners_rewrite(const char *path, const char *digest);
