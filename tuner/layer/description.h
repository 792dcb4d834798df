/* The capture's .launch and .program files. */
#pragma once

#include "launch.h"

typedef struct {
    const Launch *launch;
    const Rule *rule; /* that held, or null */
    cl_int failure; /* of that rule */
    uint64_t group; /* the key of its slot */
    bool has_similar; /* It also stands for launches of nearly its size. */
    bool is_rest; /* It stands for all of a kernel's further launches. */
} Description;

/* The content of a .launch file. */
Text describe(const Description *description);
/* Writes the files for a new group of launches. */
void describe_once(const Description *description, uint64_t key);
/* The reason, if no snapshot could reproduce this launch. */
const char *why_not_saved(const Description *description);

bool group_path(char *path, uint64_t key, const char *suffix);
