/* Puts the cases that test_matcher.py has encoded in FILE to the matcher. For each it prints a line with the number of
 * the first rule that holds, or -1, and that rule's launches. */
#include <stdio.h>
#include <stdlib.h>

#include "../../tuner/layer/matcher.h"

enum { MOST_ARGUMENTS = 16 };

typedef struct {
    size_t count;
    lwstune_given given[MOST_ARGUMENTS];
    long long extents[MOST_ARGUMENTS][3];
} Arguments;

static lwstune_given given_to(const void *arguments, size_t number) {
    return number < ((const Arguments *)arguments)->count ? ((const Arguments *)arguments)->given[number]
                                                          : (lwstune_given){0};
}

static lwstune_given read_given(lwstune_fields *fields, long long *extents) {
    lwstune_given given = {0};
    lwstune_fields value = lwstune_read_bytes(fields);
    given.value = lwstune_has_more(&value) ? value.next : NULL;
    given.size = lwstune_read_size(fields);
    given.is_local = lwstune_read_size(fields);
    given.object = lwstune_read_number(fields);
    given.allocation = lwstune_read_number(fields);
    given.origin = lwstune_read_number(fields);
    given.length = lwstune_read_number(fields);
    given.extent_count = lwstune_read_size(fields);
    for (size_t axis = 0; axis < given.extent_count; axis++) extents[axis] = lwstune_read_number(fields);
    given.extents = given.extent_count ? extents : NULL;
    return given;
}

static void print_launches(lwstune_fields steps, const size_t *size) {
    while (lwstune_has_more(&steps)) {
        lwstune_launch launch;
        lwstune_read_launch(&steps, size, &launch);
        printf(" | %zu", launch.build);
        const lwstune_geometry *geometry = &launch.geometry;
        for (unsigned axis = 0; axis < launch.axes; axis++)
            printf(" %zu/%zu+%zu", geometry->size[axis], geometry->local_size[axis], geometry->offset[axis]);
        for (size_t n = 0; n < launch.argument_count; n++) {
            long long storage;
            lwstune_argument argument = lwstune_read_argument(&launch.arguments, size, &storage);
            printf(" %d:%zu:%zu:", argument.kind, argument.number, argument.size);
            for (size_t at = 0; argument.value && at < argument.size; at++)
                printf("%02x", ((const unsigned char *)argument.value)[at]);
        }
        if (steps.failed || launch.arguments.failed) printf(" failed");
    }
}

static void run_case(lwstune_fields *fields) {
    lwstune_geometry geometry = {0};
    Arguments arguments;
    lwstune_request request = {lwstune_read_axes(fields), &geometry, 0, given_to, &arguments};
    for (unsigned axis = 0; axis < request.axes; axis++) {
        geometry.size[axis] = lwstune_read_size(fields);
        geometry.local_size[axis] = lwstune_read_size(fields);
        geometry.offset[axis] = lwstune_read_size(fields);
    }
    arguments.count = lwstune_read_size(fields);
    for (size_t n = 0; n < arguments.count; n++) {
        arguments.given[n] = read_given(fields, arguments.extents[n]);
        request.memory_count += arguments.given[n].object != 0;
    }
    lwstune_fields rules = lwstune_read_bytes(fields);
    for (int number = 0; lwstune_has_more(&rules); number++) {
        lwstune_rule rule;
        lwstune_read_rule(&rules, &rule);
        if (!lwstune_holds(&rule, &request)) continue;
        printf("%d", number);
        return print_launches(rule.steps, geometry.size);
    }
    printf("-1");
}

int main(int count, char **words) {
    static unsigned char bytes[1 << 24];
    FILE *file = count == 2 ? fopen(words[1], "rb") : NULL;
    if (!file) return 2;
    lwstune_fields fields = lwstune_fields_in(bytes, fread(bytes, 1, sizeof bytes, file));
    for (; lwstune_has_more(&fields); puts("")) run_case(&fields);
    return fields.failed;
}
