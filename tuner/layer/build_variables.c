#include "build_variables.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "text.h"

/* model/device.py has the same list, and says whose each is. */
static const char *const names[] = {"AMD_OCL_BUILD_OPTIONS",
                                    "AMD_OCL_BUILD_OPTIONS_APPEND",
                                    "AMD_OCL_LINK_OPTIONS",
                                    "AMD_OCL_LINK_OPTIONS_APPEND",
                                    "CA_EXTRA_COMPILE_OPTS",
                                    "CA_EXTRA_LINK_OPTS",
                                    "CLOVER_EXTRA_BUILD_OPTIONS",
                                    "CLOVER_EXTRA_COMPILE_OPTIONS",
                                    "CLOVER_EXTRA_LINK_OPTIONS",
                                    "RUSTICL_FEATURES",
                                    "CLVK_CLSPV_OPTIONS",
                                    "CLVK_CLSPV_NATIVE_BUILTINS",
                                    "CL_CONFIG_USE_FAST_RELAXED_MATH",
                                    "CL_CONFIG_LLVM_OPTIONS",
                                    "CL_CONFIG_CPU_TARGET_ARCH",
                                    "CL_CONFIG_USE_VECTORIZER",
                                    "CL_CONFIG_CPU_VECTORIZER_MODE",
                                    "IGC_ExtraOCLOptions",
                                    "IGC_ExtraOCLInternalOptions",
                                    "InjectApiBuildOptions",
                                    "InjectInternalBuildOptions",
                                    "NEO_InjectApiBuildOptions",
                                    "NEO_InjectInternalBuildOptions",
                                    "OverrideDefaultFP64Settings",
                                    "OCLGRIND_BUILD_OPTIONS",
                                    "POCL_EXTRA_BUILD_FLAGS",
                                    "POCL_IGNORE_CL_STD",
                                    "POCL_LLVM_CPU_NAME",
                                    "POCL_KERNELLIB_NAME"};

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
