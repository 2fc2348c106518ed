/*
 * The configuration as one start or reload read it, and what follows from it. A sheet is counted
 * and exported under one edition, so a reload takes effect between intervals and stops no loop.
 */
#pragma once

#include "probe/meter/recorder.h"

struct edition {
    uint64_t number; /* from 0 */
    const struct config *config;
    const struct link_config *link; /* may be NULL */

    /* For the export thread. */
    struct names *names;
    name_id *site_names; /* by site_id */
    struct batch_header blank_header;
    struct config *owned_config; /* a reload's, which is freed with the edition */
    struct edition *older;
};

/* `older` may be NULL. */
struct edition *edition_new(const struct meter_settings *settings, struct edition *older);

/* Gives the sites of a flow's ends, and returns whether it is WAN traffic. Needs a site map. */
bool edition_place_flow(const struct edition *edition, const struct flow *flow,
                        const struct flow_path *path, site_id sites[2]);

/* Frees the older ones too. Accepts NULL. */
void edition_free(struct edition *edition);

/* Frees those before the one with that number. */
void edition_free_before(struct edition *latest, uint64_t number);
