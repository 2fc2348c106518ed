/* Which links saw which pairs of sites during one slot. */
#pragma once

#include "decoder/join/placement.h"

struct sighting {
    struct sighting_key {
        name_id src_site, dst_site;
        uint32_t link;
    } key;
    uint64_t bytes;
    uint64_t bytes_in; /* the part known to be on its way into the link's site */
};

struct sightings {
    int64_t slot_start_ns; /* negative before the first scan */
    struct map pairs;
    uint8_t *sampled_directions; /* for each link, a bit for each direction seen while sampling */
};

void sightings_init(struct sightings *sightings, const struct catalog *catalog);
void sightings_release(struct sightings *sightings);

/* Reads the slot's batches, one at a time; this also finds out which are damaged. */
void sightings_scan(struct sightings *sightings, struct catalog *catalog,
                    const struct placer *placer, int64_t slot_start_ns);

static inline const struct sighting *sightings_find(const struct sightings *sightings,
                                                    name_id src_site, name_id dst_site, size_t link)
{
    return map_find(&sightings->pairs, &(struct sighting_key){src_site, dst_site, (uint32_t)link});
}
