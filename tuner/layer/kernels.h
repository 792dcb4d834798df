/* The program's kernel objects. */
#pragma once

#include "arguments.h"
#include "programs.h"

typedef struct {
    Object object;
    pthread_mutex_t lock; /* for all that follows */
    Program *program;
    Entry *entry; /* of the last launch */
    bool has_hidden_state; /* It may have been given something that a twin would lack. */
    cl_uint argument_count;
    Argument *arguments;
    char name[];
} Kernel;

Entry *kernel_entry(Kernel *kernel, cl_command_queue queue);
