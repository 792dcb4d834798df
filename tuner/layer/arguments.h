/* A kernel's arguments, which OpenCL cannot be asked for. */
#pragma once

#include "memory.h"
#include "text.h"

typedef enum { ARGUMENT_UNKNOWN, ARGUMENT_VALUE, ARGUMENT_LOCAL, ARGUMENT_MEMORY, ARGUMENT_SAMPLER } ArgumentKind;

typedef struct {
    ArgumentKind kind;
    size_t size;
    Text value; /* the bytes that the program passed, unless it is local memory */
    void *handle; /* of a memory object or a sampler */
    uint64_t serial; /* of that object */
    Extent extent;
    uint64_t change; /* the kernel's count of changes when this was last one of them */
} Argument;

/* Whether setting it to this is certain to leave it as it is. */
bool argument_equals(const Argument *argument, size_t size, const void *value);
void argument_set(Argument *argument, size_t size, const void *value);
void argument_forget(Argument *argument);
void argument_copy(Argument *target, const Argument *source);
/* False if it is unknown, or is an object that the program has released since. */
bool argument_is_usable(const Argument *argument);
void arguments_free(Argument *arguments, size_t count);
