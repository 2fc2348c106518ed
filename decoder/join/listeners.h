/*
 * A multicast group's listeners all have the same tuple, at whatever site. Those who pay for a
 * link's copy of the feed are the ones that it was on its way to.
 */
#pragma once

#include "decoder/join/holders.h"

/* Which site each host is at, by its addresses. It is filled when first needed. */
struct host_sites {
    struct map hosts;
    bool filled;
};

void host_sites_init(struct host_sites *sites);
void host_sites_release(struct host_sites *sites);

/* Keeps those at the link's site if the feed comes in, else the others; and any of no known site.
 */
void listeners_keep(struct holders *listeners, struct host_sites *sites,
                    const struct catalog *catalog, name_id link_site, bool inbound);
