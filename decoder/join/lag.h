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

/* Sets the window's lag from its flows. */
void lag_measure(struct window *window);

/* Whether the witness saw the flow at about one rate throughout the window. */
bool lag_spares(const struct window *window, const struct compared_flow *flow);

/* The most by which a sound mirror may seem to fall short over the window. */
double lag_allowance(const struct window *window, double sampling_variance);
