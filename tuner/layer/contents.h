/* The sizes and shapes of what a launch's buffers and images hold. */
#pragma once

#include "kernels.h"

/* A memory object as packed bytes. */
typedef struct {
    size_t bytes;
    cl_uint axes; /* 0 for a buffer */
    size_t shape[3];
    cl_uint format[2];
    cl_uint image_type;
} Content;

Content content_of(const Argument *memory);
/* Whether this argument is a memory object that no earlier one is. */
bool is_first_use(const Kernel *kernel, cl_uint index);
uint64_t snapshot_bytes(const Kernel *kernel);
