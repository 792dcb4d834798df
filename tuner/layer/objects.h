/* What the layer knows of the program's OpenCL objects, found by their handles. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { OBJECT_MEMORY, OBJECT_SAMPLER, OBJECT_PROGRAM, OBJECT_KERNEL, OBJECT_QUEUE } ObjectKind;

/* The first member of every tracked object. */
typedef struct Object {
    ObjectKind kind;
    void *handle;
    void (*destroy)(void *object);
    uint64_t serial; /* Unlike a handle, it is never used again. */
    unsigned references; /* the program's own */
    _Atomic unsigned dependents; /* other tracked objects that need this one */
} Object;

/* Takes over the object, whose first three fields are filled. If that fails, it is destroyed. */
bool object_track(Object *object);
/* Takes no lock. The result is valid for as long as the program may use the handle. */
Object *object_of(const void *handle);
void *object_find(const void *handle, ObjectKind kind);

/* These follow the program's calls. Release first, since the driver may at once give the handle to a new object. */
void object_retain(const void *handle);
void object_release(const void *handle);

void object_hold(Object *object);
void object_drop(Object *object);
