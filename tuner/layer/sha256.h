/* SHA-256, by FIPS 180-4. A source's digest has to be the one that Python gives it. */
#pragma once

#include "hash.h"

/* The first 20 hex digits, as `digest_of` in model/source.py gives them. */
DigestName sha256_name(const void *bytes, size_t size);
