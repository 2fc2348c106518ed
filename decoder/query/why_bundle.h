/*
 * A bundle sends each flow over one of its links, so a full link may mean a full bundle, which
 * needs less traffic or more links, or a single large flow beside links that have room.
 */
#pragma once

#include <jansson.h>

#include "decoder/query/load.h"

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

    /* If the bundle is not full: the full link's largest flow, and its part of that link's bytes.
     */
    struct share flow;
    double flow_part; /* 0 if unknown */
};

/* The bundle of the series' link while that was full; NULL if it is in none. */
struct bundle_load *bundle_load_read(const struct traffic *traffic, struct load_key key,
                                     struct span span, double threshold);
void bundle_load_free(struct bundle_load *bundle);

/* Both accept NULL. */
json_t *bundle_load_json(const struct bundle_load *bundle, const struct names *names);
void bundle_load_add_sentences(const struct bundle_load *bundle, name_id link,
                               const struct names *names, json_t *sentences);
