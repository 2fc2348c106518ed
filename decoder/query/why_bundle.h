/*
 * A bundle sends each flow over one of its links, so a full link may mean a full bundle, which
 * needs less traffic or more links, or a single large flow beside links that have room.
 */
#pragma once

#include <jansson.h>

#include "decoder/query/why.h"

struct bundle_load {
    name_id name;
    struct bundle_member {
        name_id link;
        uint64_t speed_bps;
        double utilization; /* NAN if unknown */
    } * members;
    size_t member_count;
    double utilization; /* NAN unless every member's is known */
    bool is_full;

    /* If it is not full: the full link's largest flow, and its part of that link's bytes. */
    struct share flow;
    double flow_part; /* 0 if unknown */
};

/* Gives each episode of a bundle's member the loads of all the members. */
void why_read_bundles(struct why *why, const struct traffic *traffic);

/* After that. Flows are costly to read, so only the latest few episodes get their largest. */
void why_read_largest_flows(struct why *why, const struct traffic *traffic);

void bundle_load_free(struct bundle_load *bundle);

/* Both accept NULL. */
json_t *bundle_load_json(const struct bundle_load *bundle, const struct names *names);
void bundle_load_add_sentences(const struct bundle_load *bundle, name_id link,
                               const struct names *names, json_t *sentences);
