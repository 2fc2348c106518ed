/* Hashing for tables off the packet path. The meter has its own, keyed, hash. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    const __uint128_t product = (__uint128_t)(a ^ 0x2d358dccaa6c78a5) * (b ^ 0x8bb84b93962eacc9);

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Record ids in batches are made with this, so its values never change. */
static inline uint64_t hash_bytes(const void *data, size_t size, uint64_t seed)
{
    const uint8_t *at = data;
    uint64_t hash = seed ^ size, word;

    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | at[size - 1];
    return hash_mix(hash, word);
}
