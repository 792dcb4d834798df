/* Matches a launch with its kernel's rules. */
#pragma once

#include "launch.h"

/* The first rule that holds, or null. */
Rule *find_rule(const Launch *launch);
Geometry rule_geometry(const Rule *rule, const Launch *launch);
