/* The 95th percentile of a link's 5-minute rates, as carriers bill by it. */
#pragma once

#include "decoder/query/load.h"

#define BILLING_STEP_NS (5 * NS_PER_MINUTE)

struct billed_link {
    name_id link;
    enum direction direction;
    size_t samples;
    struct span sample; /* the one at the 95th percentile; empty if that is idle */
    double seconds;     /* of it that the probes cover */
    struct volume volume;
};

/*
 * The highest 5% are set aside, and the next is the one. Idle samples count; those of which the
 * probes cover less than half do not, unless the whole period is that short.
 */
struct billed_link find_percentile(const struct load_series *series, struct span period);

/* Each link's percentile, from finished loads of BILLING_STEP_NS. Free it. */
struct billed_link *bill_links(const struct loads *loads, const struct query *query, size_t *count);
double billed_link_bps(const struct billed_link *link);
