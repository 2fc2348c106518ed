/* Hashing for tables. The meter's flow table builds a keyed hash on hash_fold(). */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_fold(uint64_t a, uint64_t b)
{
    const __uint128_t product = (__uint128_t)a * b;

    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
    return hash_fold(a ^ 0x2d358dccaa6c78a5, b ^ 0x8bb84b93962eacc9);
}

/* Up to seven bytes as a little-endian number. Overlapping loads spare a loop of varying length. */
static inline uint64_t hash_load_tail(const uint8_t *at, size_t size)
{
    uint32_t low, high;

    if (size == 0)
        return 0;
    if (size < sizeof low)
        return at[0] | (uint64_t)at[size / 2] << size / 2 * 8 |
               (uint64_t)at[size - 1] << (size - 1) * 8;
    memcpy(&low, at, sizeof low);
    memcpy(&high, at + size - sizeof high, sizeof high);
    return le32toh(low) | (uint64_t)le32toh(high) << (size - sizeof high) * 8;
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
    return hash_mix(hash, hash_load_tail(at, size));
}
