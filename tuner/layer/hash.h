/* Digests tell contents apart, and checksums find damage. Neither resists an attacker. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t high, low;
} Digest;

typedef struct {
    char digits[33];
} DigestName;

static inline uint64_t hash_mix(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

void digest_add(Digest *digest, const void *bytes, size_t size);
void digest_add_string(Digest *digest, const char *string);
DigestName digest_name(Digest digest);

/* The CRC-32 of zlib. */
uint32_t checksum(const void *bytes, size_t size);
