/*
 * Keeps link readings few, whatever the traffic: a port scan has as many movers and suspects as
 * flows. Each user's total is kept exactly elsewhere, so what goes here is only detail.
 */
#pragma once

#include "decoder/facts/rollup.h"

/* Moves the rows worth keeping of each time from one rollup to the other. They may be the same. */
void trim_rows(enum shape shape, struct rollup *from, struct rollup *into,
               const struct names *names);

/* The movers that would be kept of some rows. Starts zeroed. */
struct largest {
    struct map movers;
    column_set columns;
};

void largest_choose(struct largest *largest, const struct rollup *movers,
                    const struct names *names);
bool largest_has_ends(const struct largest *largest, const struct fact *mover);
void largest_release(struct largest *largest);
