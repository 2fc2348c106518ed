/*
 * How much payload each service moved between each pair of sites, over time. A usage record may
 * span minutes in which the service's rate varies, so it can only be weighed against the whole of
 * that span. These timelines are therefore made before the join, at a few bytes for each second in
 * which a rate changes.
 */
#pragma once

#include "decoder/facts/share.h"
#include "decoder/join/accounts.h"
#include "decoder/join/placement.h"

struct service_route {
    name_id service, src_site, dst_site;
};

struct payload {
    struct map timelines;
    struct map changes;
    bool has_unweighed; /* some record of a service does not say how much it moved */
};

void payload_init(struct payload *payload);
void payload_release(struct payload *payload);

/* From the socket records in that span by which a service would pay. */
void payload_add_sockets(struct payload *payload, struct catalog *catalog,
                         const struct accounts *accounts, const struct placer *placer,
                         struct span span);

/* A scan's `shares`: estimates from the wire, for the routes on which sockets gave nothing. */
void payload_add_shares(void *payload, const struct share *shares, size_t count);

/* Once everything is added. */
void payload_finish(struct payload *payload);
double payload_within(const struct payload *payload, struct service_route route, struct span span);
