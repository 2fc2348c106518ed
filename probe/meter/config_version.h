/*
 * The configuration as one start or reload read it, and what follows from it. An interval table is
 * counted and written under one version, so a reload takes effect between intervals and stops no
 * loop.
 */
#pragma once

#include "probe/meter/recorder.h"

struct config_version {
    uint64_t number; /* from 0 */
    const struct config *config;
    const struct link_config *link; /* may be NULL */

    /* For the recorder's thread. */
    struct names *names;
    name_id *site_names; /* by site_id */
    struct batch_header blank_header;
    struct config *owned_config; /* a reload's, which is freed with the version */
    struct config_version *older;
};

/* `older` may be NULL. */
struct config_version *config_version_new(const struct meter_settings *settings,
                                          struct config_version *older);

/* Gives the sites of a flow's ends, and returns whether it is WAN traffic. Needs a site map. */
bool config_version_place_flow(const struct config_version *version, const struct flow *flow,
                               const struct flow_path *path, site_id sites[2]);

/* Frees the older ones too. Accepts NULL. */
void config_version_free(struct config_version *version);

/* Frees those before the one with that number. */
void config_version_free_before(struct config_version *latest, uint64_t number);
