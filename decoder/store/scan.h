/* Answering a scan from a store, as far as it can. */
#pragma once

#include "decoder/store/store.h"

struct store_scan {
    const struct scan *scan;
    struct catalog *catalog; /* gets the notes */
    uint64_t rows_max;       /* 0: no limit */

    /* The time to answer, which is the scan's range less whole minutes. */
    const struct span_set *time;

    /*
     * Time of which the caller has batches; may be NULL. What the store cannot answer exactly there
     * is left to the caller. Elsewhere it gives what it has, and warns.
     */
    const struct span_set *has_batches;
    bool batches_are_costly; /* so movers and suspects are rather made from minutes */

    /* Results, to release */
    struct span_set left;      /* to the caller */
    struct span_set unwritten; /* nobody has written it, and nothing is said of it */
};

int store_scan(struct store *store, struct store_scan *request, struct error *err);

/* What the question needs is no longer kept for that time. */
void warn_of_expiry(struct warnings *warnings, const char *what, int64_t first_ns);
