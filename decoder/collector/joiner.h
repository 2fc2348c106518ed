/*
 * Joins the time that waits, in rounds, on a pool of threads. Nothing is filed during a round, so
 * what its joins saw is what the index has when their time stops waiting.
 */
#pragma once

#include <stdatomic.h>

#include "decoder/collector/schedule.h"

enum { JOIN_THREADS_MAX = 64 };

struct joiner_status {
    uint64_t flows;    /* since the start */
    int64_t joined_ns; /* the same, of time */
    int64_t pending_ns;
};

/* Starts zeroed but for the first two. */
struct joiner {
    size_t threads;
    const atomic_bool *hurry; /* ends a round early */

    struct schedule schedule;
    struct store *stores[JOIN_THREADS_MAX]; /* the other threads' own, once they have had work */
    bool store_checked;                     /* for minutes that it lacks, since it last failed */
    int64_t next_earlier_ns;
};

/*
 * One round. While `filing_is_behind`, earlier time mostly waits, as more data for it is likely to
 * come. Gives 1 if more could be joined at once, else 0, or -1.
 */
int joiner_run(struct joiner *joiner, struct archive *archive, struct store *store,
               bool filing_is_behind, struct joiner_status *status, struct error *err);

/* For when the store or the configuration changes, and at the end. */
void joiner_reset(struct joiner *joiner);
