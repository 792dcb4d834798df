/* Puts a program's launch to the matcher. */
#pragma once

#include "launch.h"

/* Gives the first rule that holds and the launch that it makes, or null. */
Rule *find_rule(const Launch *launch, lwstune_launch *step);
