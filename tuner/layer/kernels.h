/* The program's kernel objects. */
#pragma once

#include "arguments.h"
#include "programs.h"

typedef struct {
    Object object;
    pthread_mutex_t lock; /* for all that follows */
    Program *program;
    Entry *entry; /* of the last launch */
    bool has_hidden_state; /* It may have been given something that a rewrite would lack. */
    cl_uint argument_count;
    Argument *arguments;
    uint64_t changes; /* of its arguments */
    char name[];
} Kernel;

Entry *kernel_entry(Kernel *kernel, cl_command_queue queue);

/* These follow calls that change a kernel in a way that the layer cannot pass on to a rewrite. */
void kernel_forget_argument(cl_kernel handle, cl_uint index);
void kernel_leave_alone(cl_kernel handle);
/* From now on, any kernel may be changed unseen. */
void kernels_leave_alone(void);
