/* Some libraries keep binaries in a cache of their own, which hides their source from the layer. */
#pragma once

#include <stdbool.h>

/* Whether the OpenCL call comes from a library that, when a binary is refused, compiles the source and caches that. */
bool caller_can_compile_again(void);
