/*
 * Picks each packet with chance 1 in N, independently. It draws the gap to the next pick, which is
 * geometric, so a skipped packet costs nothing. The gap has no memory: N may change at any moment.
 */
#pragma once

#include "common/burst.h"

struct sampler {
    uint32_t one_in;
    uint64_t skip; /* packets before the next pick */
    uint64_t state;
    double gap_scale;
};

void sampler_init(struct sampler *sampler, uint64_t seed, uint32_t one_in);
void sampler_set_rate(struct sampler *sampler, uint32_t one_in);

/* Copies the picks to `picked`, and returns their number. */
uint32_t sampler_pick(struct sampler *sampler, const struct packet *packets, uint32_t count,
                      struct packet *picked);
