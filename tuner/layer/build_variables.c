#include "build_variables.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

/* hatch_build.py takes the list from model/device.py. */
static const char *const names[] = {BUILD_VARIABLES};

static Text first;

static Text read_variables(void) {
    Text text = {0};
    text_add(&text, "", 0);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *value = getenv(names[i]);
        if (value && *value) text_format(&text, " %s=%s", names[i], value);
    }
    if (text.failed) text_free(&text);
    return text;
}

static void read_first(void) { first = read_variables(); }

const char *build_variables(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_first);
    return first.data;
}

bool build_variables_changed(void) {
    static atomic_bool changed;
    Text now = read_variables();
    if (!build_variables() || !now.data || strcmp(now.data, first.data) != 0) changed = true;
    text_free(&now);
    return changed;
}
