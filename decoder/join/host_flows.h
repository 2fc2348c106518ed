/*
 * The hosts' own counts as flows, for the links and slots that have no better witness. They then
 * take a probe's flows' way through the join. A connection gives one flow, whichever of its ends
 * have an agent.
 */
#pragma once

#include "decoder/join/holders.h"
#include "decoder/join/sightings.h"

struct host_flow {
    struct flow flow;
    uint32_t hash;
    uint32_t links[2]; /* of each end's site, or ANY_LINK */
    bool is_one_ended; /* only end 0 has records */
};

struct host_flows {
    struct catalog *catalog;
    const struct placer *placer;
    struct holders ends[2];

    /* Of the current slot */
    struct span slot;
    struct host_flow *items;
    size_t count, capacity;
    struct map sites;
    bool has_probes;
    struct sightings sightings; /* scanned when first needed */
};

void host_flows_init(struct host_flows *flows, struct catalog *catalog,
                     const struct placer *placer);
void host_flows_release(struct host_flows *flows);

/* The start of the first slot from that time on in which there may be any, or TIME_MAX. */
int64_t host_flows_next_slot(const struct catalog *catalog, int64_t time_ns);

/* The index must have advanced to the slot. */
void host_flows_gather(struct host_flows *flows, const struct socket_index *index,
                       struct span slot);

/* The link on which the hosts' count of that traffic is the one to count, or ANY_LINK. */
uint32_t host_flows_counted_link(struct host_flows *flows, name_id src_site, name_id dst_site);

/* Whether the flow is to be shown on that link. */
bool host_flow_crosses(struct host_flows *flows, const struct host_flow *flow, uint32_t link);
