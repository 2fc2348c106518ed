/* What the sources say of themselves: batches that are missing, and frames or events they lost. */
#pragma once

#include "decoder/facts/scan.h"

/* Warns of those that touch the scan, and if no probe covers it. */
void losses_warn(const struct catalog *catalog, const struct scan *scan);
void losses_warn_of_no_data(struct warnings *warnings, struct span probed);

/* Warns of the part of `gaps` that is in range, if any. `cause` may be empty. */
void losses_warn_of_gaps(const struct catalog *catalog, const struct feed_key *source,
                         const struct span_set *gaps, struct span range, const char *cause);

/* A FACT_HEALTH for each batch in range. */
void losses_give_health(const struct catalog *catalog, const struct scan *scan);
