/* How calls reach the layer. */
#pragma once

#include "dispatch.h"

/* A dispatch table, empty where the layer has no hook. */
extern const Function hook_table[DISPATCH_SLOTS];
