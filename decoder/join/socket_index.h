/*
 * The socket records of the join's window, by 5-tuple. The hash ignores which end is which, so one
 * chain holds the records of both ends of a flow.
 */
#pragma once

#include "common/hash.h"
#include "decoder/input/catalog.h"

enum { FLOW_BURST = 32 };

struct indexed_socket {
    struct socket_record record;
    uint32_t hash;
    uint32_t next; /* in its chain, counted from 1 */
};

struct socket_index {
    struct catalog *catalog;
    size_t cursor; /* on the catalog's row index */
    struct span window;

    struct indexed_socket *sockets;
    size_t count, capacity;
    size_t count_after_purge;
    uint32_t *chains;
    size_t chain_count; /* a power of two */

    struct map listeners; /* of the window; built only when asked */
    bool has_listeners;
};

void socket_index_init(struct socket_index *index, struct catalog *catalog);
void socket_index_release(struct socket_index *index);

/* Afterwards it holds every record that reaches into `window`. Windows move forwards. */
void socket_index_advance(struct socket_index *index, struct span window);

/* Fetches a burst's chains, so that their cache misses overlap. Not for an empty index. */
void socket_index_prefetch(const struct socket_index *index, const uint32_t *hashes, size_t count);

/* Whether any record in the window is that of a server at this address and port. */
bool socket_index_listens(struct socket_index *index, const struct addr *addr, uint16_t port,
                          uint8_t proto);

/* Whether the record reaches into the window. The index holds some others too. */
static inline bool socket_index_holds(const struct socket_index *index,
                                      const struct socket_record *record)
{
    return record->end_ns >= index->window.start_ns && record->start_ns < index->window.end_ns;
}

static inline uint32_t tuple_hash(const struct addr *a, uint16_t a_port, const struct addr *b,
                                  uint16_t b_port)
{
    const uint64_t seed = (uintptr_t)&socket_index_init; /* differs from run to run */
    const uint64_t one = hash_mix(hash_mix(a->words[0] ^ seed, a->words[1]), a_port);
    const uint64_t other = hash_mix(hash_mix(b->words[0] ^ seed, b->words[1]), b_port);

    return (uint32_t)((one + other) >> 16);
}

static inline uint32_t *socket_index_chain(const struct socket_index *index, uint32_t hash)
{
    return &index->chains[hash & (index->chain_count - 1)];
}

/* A chain is walked from *socket_index_chain() through each `next`; NULL ends it. */
static inline const struct indexed_socket *socket_index_at(const struct socket_index *index,
                                                           uint32_t link)
{
    return link ? &index->sockets[link - 1] : NULL;
}
