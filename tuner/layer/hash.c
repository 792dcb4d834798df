#include "hash.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Two Feistel rounds, so that no two states merge and each word soon reaches all 128 bits. */
static void absorb(Digest *digest, uint64_t word) {
    digest->low ^= word;
    digest->high += hash_mix(hash_mix(digest->low, 0x243F6A8885A308D3u), 0);
    digest->low += hash_mix(hash_mix(digest->high, 0x13198A2E03707344u), 0);
}

void digest_add(Digest *digest, const void *bytes, size_t size) {
    absorb(digest, size);
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8)
            memcpy(&word, (const char *)bytes + at, 8);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        absorb(digest, word);
    }
}

void digest_add_string(Digest *digest, const char *string) { digest_add(digest, string, strlen(string)); }

DigestName digest_name(Digest digest) {
    DigestName name;
    snprintf(name.digits, sizeof name.digits, "%016" PRIx64 "%016" PRIx64, digest.high, digest.low);
    return name;
}

/* Entry [n][byte] is the remainder of that byte followed by n zero bytes, so eight bytes can be taken at once. */
static uint32_t remainders[8][256];

static void compute_remainders(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int zeros = 0; zeros < 8; zeros++) {
            for (int bit = 0; bit < 8; bit++) remainder = remainder >> 1 ^ (remainder & 1 ? 0xEDB88320u : 0);
            remainders[zeros][byte] = remainder;
        }
    }
}

uint32_t checksum(const void *bytes, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compute_remainders);
    const unsigned char *next = bytes;
    uint32_t sum = UINT32_MAX;
    for (; size >= 8; size -= 8, next += 8) {
        uint64_t word;
        memcpy(&word, next, 8);
        word ^= sum;
        sum = 0;
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++) sum ^= remainders[7 - i][word >> 8 * i & 0xFF];
    }
    for (; size; size--) sum = sum >> 8 ^ remainders[0][(sum ^ *next++) & 0xFF];
    return ~sum;
}

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the layer's hashes and files are little-endian");
