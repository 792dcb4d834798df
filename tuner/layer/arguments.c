#include "arguments.h"

#include <stdlib.h>
#include <string.h>

void argument_forget(Argument *argument) { *argument = (Argument){.value = argument->value}; }

static void store_value(Argument *argument, const void *value) {
    argument->value.size = 0;
    text_add(&argument->value, value, argument->size);
    if (argument->value.failed) argument_forget(argument);
}

bool argument_equals(const Argument *argument, size_t size, const void *value) {
    if (argument->kind == ARGUMENT_UNKNOWN || argument->size != size) return false;
    if (!value || argument->kind == ARGUMENT_LOCAL) return !value && argument->kind == ARGUMENT_LOCAL;
    if (size != sizeof(void *)) return memcmp(argument->value.data, value, size) == 0;
    /* A plain value may be the handle of an object that the layer does not know, and handles are used again. */
    return argument->serial && memcmp(&argument->handle, value, sizeof(void *)) == 0 && argument_is_usable(argument);
}

void argument_set(Argument *argument, size_t size, const void *value) {
    argument->kind = value ? ARGUMENT_VALUE : ARGUMENT_LOCAL;
    argument->size = size;
    argument->handle = NULL;
    argument->serial = 0;
    if (!value) return;
    void *handle = NULL;
    if (size == sizeof handle) memcpy(&handle, value, sizeof handle);
    const Object *object = object_of(handle);
    if (object && (object->kind == OBJECT_MEMORY || object->kind == OBJECT_SAMPLER)) {
        argument->kind = object->kind == OBJECT_MEMORY ? ARGUMENT_MEMORY : ARGUMENT_SAMPLER;
        argument->handle = handle;
        argument->serial = object->serial;
        if (object->kind == OBJECT_MEMORY) argument->extent = ((const Memory *)object)->extent;
    }
    store_value(argument, value);
}

void argument_copy(Argument *target, const Argument *source) {
    Text storage = target->value;
    *target = *source;
    target->value = storage;
    if (source->kind != ARGUMENT_UNKNOWN && source->kind != ARGUMENT_LOCAL) store_value(target, source->value.data);
}

bool argument_is_usable(const Argument *argument) {
    const Object *object = object_of(argument->handle);
    return argument->kind != ARGUMENT_UNKNOWN && argument->serial == (object ? object->serial : 0);
}

void arguments_free(Argument *arguments, size_t count) {
    for (size_t i = 0; arguments && i < count; i++) text_free(&arguments[i].value);
    free(arguments);
}
