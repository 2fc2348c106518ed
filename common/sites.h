/* Which site an address belongs to, by longest prefix, and which way a packet crosses a link. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/addr.h"

/* An index into config.sites. */
typedef uint16_t site_id;

enum { SITE_EXTERNAL = 0, SITES_MAX = 4096 };

/* Seen from a link's site. The values are stored in batches. */
enum direction { DIRECTION_NONE, DIRECTION_IN, DIRECTION_OUT, DIRECTION_TRANSIT, DIRECTION_COUNT };

/* "in", "out", "transit"; NULL for DIRECTION_NONE. */
extern const char *const direction_names[DIRECTION_COUNT];
const char *direction_name(enum direction direction);

struct site_prefix {
    struct prefix prefix;
    site_id site;
};

struct site_map;

struct site_map *site_map_new(const struct site_prefix *prefixes, size_t count);
void site_map_free(struct site_map *map);

/* A few memory reads. The map never changes, so threads share it. */
site_id site_map_find(const struct site_map *map, const struct addr *addr);

/*
 * The sites of a packet's two ends. `outer` is its tunnel's two ends, or NULL. They decide where
 * they lie in two different sites, or where the inner addresses lie in none.
 */
void site_map_find_pair(const struct site_map *map, const struct addr inner[2],
                        const struct addr *outer, site_id sites[2]);
