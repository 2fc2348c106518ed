/* A batch's lists of addresses and names, which its columns refer to by index. */
#pragma once

#include "common/addr.h"
#include "common/hash.h"
#include "common/names.h"
#include "proto/arena.h"
#include "proto/schema.h"

/* Addresses on their way into a batch. Each gets a ticket, and its index once all are known. */
struct address_set {
    struct addr *by_ticket;
    uint32_t *index_of_ticket; /* set by address_set_encode() */
    uint32_t count;
    uint32_t *slots; /* a ticket plus one, or 0 */
    size_t slot_mask;
    uint64_t seed; /* random, since whoever sends packets chooses the addresses */
};

/* With room for `most` addresses. */
struct address_set address_set_new(struct arena *arena, size_t most, uint64_t seed);

static inline uint32_t address_set_add(struct address_set *set, const struct addr *addr)
{
    for (size_t at = hash_mix(addr->words[0] ^ set->seed, addr->words[1] + set->seed);; at++) {
        uint32_t *slot = &set->slots[at & set->slot_mask];

        if (*slot == 0) {
            set->by_ticket[set->count] = *addr;
            *slot = ++set->count;
        }
        if (addr_equal(&set->by_ticket[*slot - 1], addr))
            return *slot - 1;
    }
}

/* NULL for an empty set. */
pb_addresses *address_set_encode(struct address_set *set, struct arena *arena);

/* Names on their way into a batch. Starts zeroed, and serves one batch after another. */
struct name_set {
    const struct names *names;
    uint32_t *index_of_id; /* 0: not in this batch */
    size_t id_capacity;
    name_id *ids;
    size_t count, capacity;
};

/* Empties the set. Its next ids are those of `names`. */
void name_set_start(struct name_set *set, const struct names *names);
uint32_t name_set_add(struct name_set *set, name_id id);
void name_set_encode(const struct name_set *set, struct arena *arena, pb_batch *batch);
void name_set_release(struct name_set *set);

/* Both lists, read back. */
struct dictionary {
    const struct addr *addresses;
    size_t address_count;
    const name_id *names; /* names[0] is NAME_NONE */
    size_t name_count;
};

/* `list` may be NULL. */
int addresses_decode(const pb_addresses *list, struct arena *arena, const struct addr **addresses,
                     size_t *count, struct error *err);
int dictionary_decode(const pb_batch *batch, struct arena *arena, struct names *names,
                      struct dictionary *dictionary, struct error *err);
