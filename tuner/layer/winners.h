/* Reads the winners file. It makes no OpenCL call, and ignores any part that is damaged. */
#pragma once

#include <stdatomic.h>

#include "device.h"
#include "text.h"

/* A checksummed part of the file. */
typedef struct {
    uint32_t offset, size, checksum;
} Place;

/* Fields that are still to be read. After an error, every field reads as zero. */
typedef struct {
    const unsigned char *next, *end;
    bool damaged;
} Fields;

/* model/rule.py says what these mean. A size of zeros stands for none. */
typedef struct {
    cl_uint axes;
    size_t low[3], high[3], multiple[3], offset[3], program_local_size[3];
    size_t local_size[3], per_item[3], global_size[3];
    size_t rewrite; /* counted from 1 */
    size_t alignment;
    bool append_size, checks_overlap;
    Fields arguments; /* the scalars, then the buffers */
    const char *config_id;
    atomic_int error; /* with which the driver refused this rule, while it took the original */
} Rule;

typedef struct {
    Rule *rules;
    Place *rewrites;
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
/* Its text is null if the file has changed since the rules were read. */
RewriteSource winners_rewrite(const char *path, Place place);

uint64_t read_number(Fields *fields);
/* A zero byte follows the result. */
const char *read_bytes(Fields *fields, size_t *size);
