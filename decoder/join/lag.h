/*
 * Delay and skewed clocks make two probes stamp a packet differently, and so move traffic across
 * the ends of any time over which they are compared. The flows' first and last packets say how
 * much.
 */
#pragma once

#include <math.h>

#include "decoder/join/comparison.h"

/* Times are seconds after the start of the current slot. */
struct piece {
    float bytes, packets, first, last;
};

struct compared_flow {
    uint64_t hash;
    uint32_t comparison; /* an index */
    uint32_t links[2];   /* where each site saw it */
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
}

static inline struct piece whole_flow(const struct compared_flow *flow, int at)
{
    struct piece whole = {0};

    for (int slot = 0; slot < SLOTS_COMPARED; slot++)
        piece_add(&whole, flow->pieces[at][slot]);
    return whole;
}

/* One pair's flows, and the time over which they are compared. */
struct window {
    const struct compared_flow *flows;
    size_t count;
    int first_slot, last_slot;
    double start, end, slot_seconds;
    double reach; /* of the clocks' skew and the delay */

    double lag; /* how much later the witness stamps a packet */
    double lag_doubt;
};

/* The most by which a sound mirror may seem to fall short over the window. Sets its lag. */
double lag_allowance(struct window *window, double sampling_variance);
