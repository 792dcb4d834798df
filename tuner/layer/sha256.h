/* SHA-256, by FIPS 180-4, as `digest_of` in lwstune's Python uses it. The layer and the exported header share this
 * code, so it is C99 and C++. */
#ifndef LWSTUNE_SHA256_H
#define LWSTUNE_SHA256_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    uint32_t state[8]; /* the digest, once it is finished */
    unsigned char block[64];
    uint64_t size;
} lwstune_sha256;

static inline lwstune_sha256 lwstune_sha256_start(void) {
    lwstune_sha256 hash = {
        {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}, {0}, 0};
    return hash;
}

static inline uint32_t lwstune_rotate(uint32_t word, int bits) { return word >> bits | word << (32 - bits); }

static inline void lwstune_sha256_compress(uint32_t *state, const unsigned char *block) {
    static const uint32_t constants[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};
    uint32_t words[64];
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
#if defined(__GNUC__) && __GNUC__ >= 8
#pragma GCC unroll 64
#endif
    for (int i = 0; i < 64; i++) {
        if (i < 16) {
            const unsigned char *bytes = block + 4 * i;
            words[i] = (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
        } else {
            uint32_t older = words[i - 15], newer = words[i - 2];
            words[i] = words[i - 16] + (lwstune_rotate(older, 7) ^ lwstune_rotate(older, 18) ^ older >> 3) +
                       words[i - 7] + (lwstune_rotate(newer, 17) ^ lwstune_rotate(newer, 19) ^ newer >> 10);
        }
        uint32_t first = h + (lwstune_rotate(e, 6) ^ lwstune_rotate(e, 11) ^ lwstune_rotate(e, 25)) +
                         (g ^ (e & (f ^ g))) + constants[i] + words[i];
        uint32_t second =
            (lwstune_rotate(a, 2) ^ lwstune_rotate(a, 13) ^ lwstune_rotate(a, 22)) + ((a & b) | (c & (a | b)));
        h = g, g = f, f = e, e = d + first, d = c, c = b, b = a, a = first + second;
    }
    const uint32_t sums[8] = {a, b, c, d, e, f, g, h};
    for (int i = 0; i < 8; i++) state[i] += sums[i];
}

static inline void lwstune_sha256_add(lwstune_sha256 *hash, const void *bytes, size_t size) {
    for (const unsigned char *next = (const unsigned char *)bytes; size;) {
        size_t held = (size_t)(hash->size % 64), count = size < 64 - held ? size : 64 - held;
        memcpy(hash->block + held, next, count);
        hash->size += count, next += count, size -= count;
        if (held + count == 64) lwstune_sha256_compress(hash->state, hash->block);
    }
}

static inline void lwstune_sha256_finish(lwstune_sha256 *hash) {
    unsigned char padding[72] = {0x80};
    size_t count = 64 - (size_t)((hash->size + 8) % 64);
    for (size_t i = 0; i < 8; i++) padding[count + i] = (unsigned char)(hash->size * 8 >> (56 - 8 * i));
    lwstune_sha256_add(hash, padding, count + 8);
}

#endif
