/* Buffers, images and samplers. */
#pragma once

#include "objects.h"
#include "opencl.h"

/* Where a buffer or an image lies. */
typedef struct {
    uint64_t allocation; /* the serial of the object that owns the bytes; 0 for the program's own memory */
    uint64_t origin, size;
    bool is_image, host_can_read;
} Extent;

typedef struct {
    Object object;
    Extent extent;
} Memory;

static inline bool overlap(const Extent *one, const Extent *other) {
    return one->allocation == other->allocation && one->origin < other->origin + other->size &&
           other->origin < one->origin + one->size;
}
