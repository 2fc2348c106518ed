/*
 * Ages for retention, which a step of the wall clock cannot run away with. Data is stamped with the
 * wall clock, but ages only by the time that the collector saw pass. What the clock skipped does
 * not count, and neither does a stop, which cannot be told from a clock that was wrong at boot.
 */
#pragma once

#include "decoder/archive/archive.h"

/* Starts zeroed. */
struct retention_clock {
    int64_t now_ns, monotonic_ns; /* at the last tick */
    int64_t saved_ns;             /* what the index has for `now_ns` */
    struct span_set skipped;
};

/* Reads the wall clock. If only saving that fails, the clock can be used all the same. */
int retention_clock_tick(struct retention_clock *clock, struct archive *archive, struct error *err);

/* Whatever was stamped before this time is older than `age_ns`. */
int64_t retention_clock_cutoff(const struct retention_clock *clock, int64_t age_ns);

void retention_clock_release(struct retention_clock *clock);
