/*
 * The flow table's hash, NH: pairs of 32-bit words, each hidden by a secret, are multiplied and
 * added up, and the sum is folded. Vectors can do the same. Nobody who lacks the secrets can choose
 * keys that collide.
 */
#pragma once

#include <stdlib.h>

#include "probe/meter/key.h"
#include "probe/parse/hints.h"

/* An address is four words. Each is paired with that of the other end, in a key's tail. */
struct key_hasher {
    uint32_t key[2][2], addr[4][2], outer[4][2];
};

static inline void key_hasher_init(struct key_hasher *hasher)
{
    arc4random_buf(hasher, sizeof *hasher);
}

ALWAYS_INLINE uint64_t hash_pair(uint64_t a, uint64_t b, const uint32_t secrets[2])
{
    return (uint64_t)((uint32_t)a + secrets[0]) * ((uint32_t)b + secrets[1]);
}

ALWAYS_INLINE uint64_t hash_ends(const struct addr ends[2], const uint32_t secrets[4][2])
{
    uint64_t sum = 0;

#pragma GCC unroll 4
    for (unsigned i = 0; i < 4; i++)
        sum += hash_pair(ends[0].words[i / 2] >> i % 2 * 32, ends[1].words[i / 2] >> i % 2 * 32,
                         secrets[i]);
    return sum;
}

ALWAYS_INLINE uint64_t hash_tail(const struct key_hasher *secrets, const struct key_tail *tail)
{
    return hash_ends(tail->addr, secrets->addr) + hash_ends(tail->outer, secrets->outer);
}

/* `tail` is NULL for a narrow key. The direction is left out, so it may be set afterwards. */
ALWAYS_INLINE uint32_t key_hash(const struct key_hasher *secrets, const struct key *key,
                                const struct key_tail *tail)
{
    const uint64_t first = key->words[0], second = key->words[1] & ~KEY_DIRECTION_MASK;
    const uint64_t sum = hash_pair(first, first >> 32, secrets->key[0]) +
                         hash_pair(second, second >> 32, secrets->key[1]) +
                         (tail ? hash_tail(secrets, tail) : 0);

    return (uint32_t)(sum ^ sum >> 32);
}
