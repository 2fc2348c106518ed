/*
 * Delay and skewed clocks make two probes stamp a packet differently, and so move traffic across
 * the ends of any time over which they are compared. The flows' first and last packets say how
 * much.
 */
#pragma once

#include "decoder/join/compared_flows.h"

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
