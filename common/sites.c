/*
 * A multibit trie for each family: 16 bits at the root, then 8 at a time. Shorter prefixes are
 * pushed down to the leaves, so a look-up never goes back: one read for an IPv4 /16, two for a /24.
 */
#include "common/sites.h"

#include <stdlib.h>

#include "common/memory.h"

enum { ROOT_ENTRIES = 1 << 16, NODE_ENTRIES = 1 << 8, IPV4_FIRST_BYTE = 12 };

/* An entry below SITES_MAX is a site. Any other is the index where a node starts. */
struct site_map {
    uint32_t *entries; /* the IPv4 root, the IPv6 root, then the nodes */
    size_t count, capacity;
    site_id over_groups[2]; /* by addr_is_ipv4(): that of a prefix which covers all multicast */
};

const char *const direction_names[DIRECTION_COUNT] = {NULL, "in", "out", "transit"};

const char *direction_name(enum direction direction)
{
    return direction < DIRECTION_COUNT ? direction_names[direction] : NULL;
}

/* The root's entry for an address, and the first byte that the root does not cover. */
static inline size_t root_entry(const struct addr *addr, size_t *next_byte)
{
    const bool ipv4 = addr_is_ipv4(addr);
    const size_t first = ipv4 ? IPV4_FIRST_BYTE : 0;

    *next_byte = first + 2;
    return (ipv4 ? 0 : ROOT_ENTRIES) + ((size_t)addr->bytes[first] << 8 | addr->bytes[first + 1]);
}

static void add_node_under(struct site_map *map, size_t entry)
{
    map->entries = memory_reserve(map->entries, &map->capacity, map->count + NODE_ENTRIES,
                                  sizeof *map->entries);
    for (size_t i = 0; i < NODE_ENTRIES; i++)
        map->entries[map->count + i] = map->entries[entry];
    map->entries[entry] = (uint32_t)map->count;
    map->count += NODE_ENTRIES;
}

/* No longer prefix is in the map yet, so the entries that this one covers are all leaves. */
static void insert(struct site_map *map, const struct prefix *prefix, site_id site)
{
    size_t next_byte, entry = root_entry(&prefix->addr, &next_byte);

    for (; next_byte * 8 < prefix->length; next_byte++) {
        if (map->entries[entry] < SITES_MAX)
            add_node_under(map, entry);
        entry = map->entries[entry] + prefix->addr.bytes[next_byte];
    }
    const size_t free_bits = next_byte * 8 - prefix->length;
    const size_t covered = free_bits < 16 ? (size_t)1 << free_bits : ROOT_ENTRIES;
    for (size_t i = 0; i < covered; i++)
        map->entries[(entry & ~(covered - 1)) + i] = site;
}

struct site_map *site_map_new(const struct site_prefix *prefixes, size_t count)
{
    static const struct prefix groups[2] = {
        {{.bytes = {0xff}}, 8},
        {{.bytes = {[10] = 0xff, 0xff, 224}}, 96 + 4},
    };
    struct site_map *map = memory_alloc(1, sizeof *map);

    map->count = map->capacity = (size_t)2 * ROOT_ENTRIES;
    map->entries = memory_alloc(map->capacity, sizeof *map->entries);
    for (unsigned length = 0; length <= 128; length++) {
        for (size_t ipv4 = 0; ipv4 < 2; ipv4++)
            if (groups[ipv4].length == length)
                map->over_groups[ipv4] = site_map_find(map, &groups[ipv4].addr);
        for (size_t i = 0; i < count; i++)
            if (prefixes[i].prefix.length == length)
                insert(map, &prefixes[i].prefix, prefixes[i].site);
    }
    return map;
}

void site_map_free(struct site_map *map)
{
    if (map)
        free(map->entries);
    free(map);
}

site_id site_map_find(const struct site_map *map, const struct addr *addr)
{
    size_t next_byte;
    uint32_t entry = map->entries[root_entry(addr, &next_byte)];

    while (entry >= SITES_MAX)
        entry = map->entries[entry + addr->bytes[next_byte++]];
    return (site_id)entry;
}

/* A default route such as 0.0.0.0/0 does not say where a group's listeners are. */
static site_id find_end(const struct site_map *map, const struct addr *addr)
{
    const site_id site = site_map_find(map, addr);

    return site == map->over_groups[addr_is_ipv4(addr)] && addr_is_routed_group(addr)
               ? SITE_EXTERNAL
               : site;
}

void site_map_find_pair(const struct site_map *map, const struct addr inner[2],
                        const struct addr *outer, site_id sites[2])
{
    sites[0] = find_end(map, &inner[0]);
    sites[1] = find_end(map, &inner[1]);
    if (!outer)
        return;

    const site_id from = site_map_find(map, &outer[0]), to = site_map_find(map, &outer[1]);
    const bool joins_sites = from != to && from != SITE_EXTERNAL && to != SITE_EXTERNAL;
    if (joins_sites || (sites[0] == SITE_EXTERNAL && sites[1] == SITE_EXTERNAL)) {
        sites[0] = from;
        sites[1] = to;
    }
}
