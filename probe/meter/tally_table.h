/* The frames that are in no flow, by kind and by label or pair of sites. It never refuses one. */
#pragma once

#include "proto/records.h"

/* When there is no room for another label or pair, frames are kept by their kind alone. */
#define TALLY_NO_DETAIL UINT32_MAX

struct tally_entry {
    struct volume volume;
    uint32_t detail;   /* the parser's reason, tally_site_pair(), or TALLY_NO_DETAIL */
    uint8_t kind;      /* enum tally_kind */
    uint8_t direction; /* by the router's MAC */
};

struct tally_table {
    struct tally_entry *entries;
    uint32_t *slots; /* 1 + an index into entries; 0: free */
    uint32_t slot_mask;
    uint32_t count;
    uint32_t label_count, pair_count, pair_limit;
};

void tally_table_init(struct tally_table *table, size_t site_count);
void tally_table_destroy(struct tally_table *table);
void tally_table_clear(struct tally_table *table);
void tally_table_add(struct tally_table *table, enum tally_kind kind, enum direction direction,
                     uint32_t detail, const struct volume *volume);

static inline uint32_t tally_site_pair(site_id source, site_id destination)
{
    return (uint32_t)source * SITES_MAX + destination;
}
