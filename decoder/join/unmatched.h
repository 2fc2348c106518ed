/*
 * The addresses at which a join found flows but no socket record of the same moment. Only there can
 * data about other times change an owner: a record within the clocks' skew, or an agent's first or
 * renewed heartbeat. So late data that names none of them needs no new join.
 */
#pragma once

#include "common/map.h"
#include "decoder/facts/share.h"

/* Stands for the probes' neighbouring intervals, where they helped to choose whose count to take.
 */
#define UNMATCHED_PROBES ADDR_UNKNOWN

enum { UNMATCHED_MAX = 1 << 14 };

struct unmatched {
    struct map hashes; /* the index stores them */
    bool everything;   /* there were too many to list */
};

#define UNMATCHED_NONE ((struct unmatched){.hashes = SET_OF(uint32_t)})

static inline uint32_t unmatched_hash(const struct addr *addr)
{
    return (uint32_t)hash_bytes(addr, sizeof *addr, 0);
}

/* Accepts NULL. */
static inline void unmatched_add(struct unmatched *unmatched, const struct addr *addr)
{
    if (!unmatched || unmatched->everything)
        return;
    map_obtain(&unmatched->hashes, &(uint32_t){unmatched_hash(addr)});
    unmatched->everything = unmatched->hashes.count > UNMATCHED_MAX;
}
