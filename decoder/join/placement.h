/*
 * Between which sites a flow runs. The decoder's configuration decides if it has sites, so that a
 * corrected prefix also corrects the past; if not, the probe's word stands.
 */
#pragma once

#include "decoder/input/catalog.h"

struct placer {
    const struct site_map *map; /* may be NULL */
    name_id *site_names;        /* by site_id */
};

static inline struct placer placer_make(const struct catalog *catalog)
{
    const struct config *config = catalog->config;
    name_id *names = memory_alloc(config->site_count, sizeof *names);

    for (size_t i = 0; i < config->site_count; i++)
        names[i] = names_add(catalog->names, config->sites[i].name);
    return (struct placer){config->site_map, names};
}

static inline bool sites_are_local(name_id src_site, name_id dst_site)
{
    return src_site && src_site == dst_site;
}

struct placement {
    name_id sites[2];
    bool is_local;
    int group_end;  /* of routed multicast, else -1 */
    bool from_afar; /* multicast whose sender is not at the link's site */
};

/* A group that no prefix holds is at the link's site if the sender is not, as someone there
 * listens. */
static inline struct placement placer_place(const struct placer *placer, const struct flow *flow,
                                            const struct flow_path *path, name_id link_site)
{
    struct placement place = {{path->site[0], path->site[1]}, .group_end = flow_group_end(flow)};
    const int group = place.group_end;
    site_id found[2];

    if (placer->map) {
        site_map_find_pair(placer->map, flow->addr, path->tunnel ? path->outer : NULL, found);
        place.sites[0] = placer->site_names[found[0]];
        place.sites[1] = placer->site_names[found[1]];
    }
    place.is_local = sites_are_local(place.sites[0], place.sites[1]);
    if (group < 0)
        return place;
    place.from_afar = place.sites[!group] != link_site;
    if (place.sites[group] == placer->site_names[SITE_EXTERNAL]) {
        place.is_local = false;
        if (place.from_afar && link_site)
            place.sites[group] = link_site;
    }
    return place;
}

/* `by_mac` is what the router's MAC address told the probe, if anything. */
static inline enum direction direction_at(name_id link_site, name_id src_site, name_id dst_site,
                                          enum direction by_mac)
{
    if (by_mac != DIRECTION_NONE || !link_site || !src_site || src_site == dst_site)
        return by_mac;
    if (src_site == link_site)
        return DIRECTION_OUT;
    return dst_site == link_site ? DIRECTION_IN : DIRECTION_TRANSIT;
}
