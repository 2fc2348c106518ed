/*
 * The flow table's hash: CRC-32C, by the processor where it can.
 *
 * A CRC is linear, so keys that collide under one seed collide under all. Each word is therefore
 * multiplied by a secret odd number first, which makes the collisions differ from run to run.
 */
#pragma once

#include "probe/meter/key.h"
#include "probe/parse/hints.h"

enum { KEY_WORDS_MAX = (sizeof(struct key) + sizeof(struct key_tail)) / sizeof(uint64_t) };

struct key_hasher {
    uint64_t factors[KEY_WORDS_MAX];
    bool hardware;
};

/* Draws the secrets, and asks the processor what it has. */
void key_hasher_init(struct key_hasher *hasher);

uint64_t crc32c_portable(uint64_t crc, uint64_t word);

ALWAYS_INLINE uint64_t crc32c(bool hardware, uint64_t crc, uint64_t word)
{
#ifdef __x86_64__
    /* The intrinsic would need every caller compiled for SSE 4.2. */
    if (hardware) {
        __asm__ volatile("crc32q %1, %0" : "+r"(crc) : "r"(word));
        return crc;
    }
#endif
    (void)hardware;
    return crc32c_portable(crc, word);
}

/* `tail` is NULL for a narrow key. `hardware` is hasher->hardware, as a constant where it matters.
 */
ALWAYS_INLINE uint32_t key_hash(const struct key_hasher *hasher, bool hardware,
                                const struct key *key, const struct key_tail *tail)
{
    const uint64_t *factor = hasher->factors;
    uint64_t crc = crc32c(hardware, 0, key->words[0] * *factor++);

    crc = crc32c(hardware, crc, key->words[1] * *factor++);
    if (tail) {
#pragma GCC unroll 4
        for (unsigned i = 0; i < 4; i++) {
            crc = crc32c(hardware, crc, tail->addr[i / 2].words[i % 2] * *factor++);
            crc = crc32c(hardware, crc, tail->outer[i / 2].words[i % 2] * *factor++);
        }
    }
    return (uint32_t)crc;
}
