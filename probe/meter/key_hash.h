/*
 * The flow table's hash: pairs of words, each hidden by a secret, are multiplied to 128 bits and
 * folded. Nobody who lacks the secrets can choose keys that collide.
 */
#pragma once

#include <stdlib.h>

#include "common/hash.h"
#include "probe/meter/key.h"
#include "probe/parse/hints.h"

struct key_hasher {
    struct key key;
    struct key_tail tail;
};

static inline void key_hasher_init(struct key_hasher *hasher)
{
    arc4random_buf(hasher, sizeof *hasher);
}

ALWAYS_INLINE uint64_t hash_pair(const uint64_t words[2], const uint64_t secrets[2])
{
    return hash_fold(words[0] ^ secrets[0], words[1] ^ secrets[1]);
}

/* `tail` is NULL for a narrow key. The direction is left out, so it may be set afterwards. */
ALWAYS_INLINE uint32_t key_hash(const struct key_hasher *secrets, const struct key *key,
                                const struct key_tail *tail)
{
    const uint64_t words[2] = {key->words[0], key->words[1] & ~KEY_DIRECTION_MASK};
    uint64_t hash = hash_pair(words, secrets->key.words);

    if (tail)
        hash += hash_pair(tail->addr[0].words, secrets->tail.addr[0].words) +
                hash_pair(tail->addr[1].words, secrets->tail.addr[1].words) +
                hash_pair(tail->outer[0].words, secrets->tail.outer[0].words) +
                hash_pair(tail->outer[1].words, secrets->tail.outer[1].words);
    return (uint32_t)hash;
}
