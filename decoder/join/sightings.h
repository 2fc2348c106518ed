/* Which links saw which pairs of sites during one slot. */
#pragma once

#include "decoder/join/placement.h"

struct site_pair {
    name_id src, dst;
};

enum { ANY_LINK = UINT32_MAX };

/* Where a pair's traffic is counted. */
struct observer {
    name_id site;
    uint32_t link; /* or ANY_LINK of the site */
    bool inbound_only;
};

static inline bool observer_counts(const struct observer *observer, const struct catalog *catalog,
                                   uint32_t link, enum direction direction)
{
    return ((const struct catalog_link *)map_item(&catalog->links, link))->site == observer->site &&
           (observer->link == ANY_LINK || observer->link == link) &&
           (!observer->inbound_only || direction == DIRECTION_IN);
}

struct sighting {
    struct sighting_key {
        name_id src_site, dst_site;
        uint32_t link;
    } key;
    struct volume volume;
    struct volume inbound; /* the part known to be on its way into the link's site */
};

struct link_sightings {
    uint64_t exact_bytes;
    struct volume parts;        /* all flows and tallies: an estimate of the same under sampling */
    uint8_t sampled_directions; /* a bit for each direction seen while sampling */
};

struct sightings {
    int64_t slot_start_ns; /* negative before the first scan */
    uint64_t flow_count;
    struct map pairs;
    struct map feeds;             /* the senders and groups of multicast that came into some site */
    struct link_sightings *links; /* as the catalog's */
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

/* One direction of a flow in one batch, or a tally. */
struct seen_traffic {
    struct sighting_key key;
    enum direction direction;
    bool crosses_wan; /* and has an observer, which multicast from another site has not */
    bool is_arriving_feed;
    const struct volume *volume;
    const struct batch_header *header;
    const struct flow *flow; /* NULL for a tally */
    int sender;
};

typedef void traffic_visitor(void *context, const struct seen_traffic *traffic);

/* Reads the slot's batches again, for whoever needs more than the sums. */
void sightings_visit(struct catalog *catalog, const struct placer *placer, int64_t slot_start_ns,
                     traffic_visitor *visit, void *context);
