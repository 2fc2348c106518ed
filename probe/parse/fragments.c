#include "probe/parse/fragments.h"

#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"

enum { SETS = 1024, WAYS = 4 };

/* As long as a receiver waits for the rest of a packet (RFC 8200). */
#define LIFETIME_NS (60 * NS_PER_SECOND)

struct first_fragment {
    struct fragment_key key;
    int64_t expires_ns; /* 0: free */

    struct addr addr[2];
    uint16_t port[2];
    uint8_t proto;
    bool encrypted;
    uint8_t tunnel;
    uint32_t tunnel_id;
};

struct fragments {
    struct first_fragment sets[SETS][WAYS];
};

struct fragments *fragments_new(void)
{
    return memory_alloc(1, sizeof(struct fragments));
}

static bool has_key(const struct first_fragment *entry, const struct fragment_key *key)
{
    return !memcmp(&entry->key, key, sizeof *key);
}

/* The key's entry, else the one to replace. */
static struct first_fragment *find_entry(struct fragments *fragments,
                                         const struct fragment_key *key)
{
    struct first_fragment *set = fragments->sets[hash_bytes(key, sizeof *key, 0) % SETS];
    struct first_fragment *oldest = set;

    for (struct first_fragment *entry = set; entry < set + WAYS; entry++) {
        if (has_key(entry, key))
            return entry;
        if (entry->expires_ns < oldest->expires_ns)
            oldest = entry;
    }
    return oldest;
}

void fragments_remember(struct fragments *fragments, const struct fragment_key *key,
                        int64_t time_ns, const struct parsed *first)
{
    *find_entry(fragments, key) = (struct first_fragment){
        .key = *key,
        .expires_ns = time_ns + LIFETIME_NS,
        .addr = {first->addr[0], first->addr[1]},
        .port = {first->port[0], first->port[1]},
        .proto = first->proto,
        .encrypted = first->encrypted,
        .tunnel = first->tunnel,
        .tunnel_id = first->tunnel_id,
    };
}

void fragments_recall(struct fragments *fragments, const struct fragment_key *key, int64_t time_ns,
                      struct parsed *later)
{
    const struct first_fragment *first = find_entry(fragments, key);

    if (!has_key(first, key) || time_ns >= first->expires_ns)
        return;
    if (first->tunnel != later->tunnel) {
        /* The tunnel's own packet was cut, so this fragment's payload is part of the inner one. */
        later->tunnel = first->tunnel;
        later->tunnel_id = first->tunnel_id;
        memcpy(later->outer, later->addr, sizeof later->outer);
        later->ip_bytes = later->payload_bytes;
    }
    memcpy(later->addr, first->addr, sizeof later->addr);
    memcpy(later->port, first->port, sizeof later->port);
    later->proto = first->proto;
    later->encrypted = first->encrypted;
}
