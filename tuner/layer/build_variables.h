/* The variables through which drivers take build options. They count as a part of the driver's version. */
#pragma once

#include <stdbool.h>

/* Gives " NAME=value" for each one that was set when this was first called, or null without memory. */
const char *build_variables(void);
/* Whether they have been seen to change. Drivers read them at different times, so none knows which then count. */
bool build_variables_changed(void);
