/*
 * Sums minutes into longer periods, and lets old rows go. All of it follows from the commits alone,
 * so any writer may do it, at any time, and again.
 */
#pragma once

#include "decoder/store/store.h"

struct store_upkeep {
    const struct config *config;    /* how long to keep what, counted from when it was written */
    const struct span_set *pending; /* will be written again soon */
    const struct span_set *held;    /* may be written again: there still are batches */
    int64_t now_ns;                 /* to count ages from: the wall clock may step at any moment */
};

/* Does a bounded amount of work. */
int store_keep_up(struct store *store, const struct store_upkeep *upkeep, struct error *err);

/* For a writer that is about to leave: sums all that it has written since then, and sweeps. */
int store_tidy(struct store *store, int64_t since_ns, struct error *err);
