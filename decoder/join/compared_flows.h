/* The flows of a comparison, each as the sender's site and the witness saw it in each slot. */
#pragma once

#include <math.h>

#include "decoder/join/comparison.h"

/* Times are seconds after the start of the current slot. */
struct piece {
    float bytes, packets, variance, first, last;
};

struct compared_flow {
    uint64_t hash;
    uint32_t comparison; /* an index */
    uint32_t links[2];   /* where each site saw it */
    bool is_overflow;    /* all the flows that a full table had no room for */
    struct piece pieces[2][SLOTS_COMPARED];
};

static inline void piece_add(struct piece *sum, struct piece part)
{
    if (part.bytes <= 0)
        return;
    sum->first = sum->bytes > 0 ? fminf(sum->first, part.first) : part.first;
    sum->last = sum->bytes > 0 ? fmaxf(sum->last, part.last) : part.last;
    sum->bytes += part.bytes;
    sum->packets += part.packets;
    sum->variance += part.variance;
}

static inline struct piece whole_flow(const struct compared_flow *flow, int at)
{
    struct piece whole = {0};

    for (int slot = 0; slot < SLOTS_COMPARED; slot++)
        piece_add(&whole, flow->pieces[at][slot]);
    return whole;
}

/* Of the comparisons not found sound, by comparison and links: to walk, not to search. */
struct map compared_flows_read(const struct map *comparisons, struct catalog *catalog,
                               const struct placer *placer,
                               const struct sightings seen[SLOTS_COMPARED]);
