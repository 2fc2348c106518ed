/*
 * From shares to movers and suspects. Shares are first merged as far as they can be, which leaves a
 * fraction of them to make each kind of fact from.
 */
#pragma once

#include "decoder/facts/rollup.h"
#include "decoder/facts/scan.h"

/* What tells one mover from another. Its hosts and peers have these too. */
column_set mover_columns(void);

/* The dimensions by which facts of that kind can be filtered after they were made. */
column_set reading_filter_columns(enum fact_kind kind);

struct readings {
    const struct scan *scan;
    name_id external;  /* the site */
    bool gives_shares; /* the merged ones are all that the scan needs */

    /* Shares with an owner and a host at both ends need no addresses, and so have shorter keys. */
    struct rollup named, addressed;
    struct rollup movers;
};

void readings_init(struct readings *readings, const struct scan *scan, struct catalog *catalog);
void readings_release(struct readings *readings);

void readings_add(struct readings *readings, const struct share *shares, size_t count);

/* Gives the scan the facts of the shares so far. */
void readings_flush(struct readings *readings);
