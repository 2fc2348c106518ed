/*
 * Who opened each connection. The evidence is in its first interval alone, so it is remembered:
 * as a fingerprint, in a table of fixed size where the longest silent connection gives way.
 */
#pragma once

#include "common/error.h"
#include "proto/records.h"

struct openings;

struct openings *openings_new(size_t flow_limit, bool live, struct error *err);
void openings_free(struct openings *openings);

/* What a meter noted about each end of a flow: enum greeting and MARK_FIRST. */
struct flow_marks {
    uint8_t of_end[2];
};

/*
 * Takes one interval's flows, with their ends in key order. Sets each one's `opening`, and
 * clients[i] to the end that is the client: 0 where nothing tells.
 */
void openings_judge(struct openings *openings, struct flow *flows, const struct flow_marks *marks,
                    size_t count, uint8_t *clients);
