/*
 * What each team and user would be billed for. Volume is counted once. Carriers bill each link by
 * the 95th percentile of its 5-minute rates, in the busier direction; a user's part in that is what
 * they moved in the very five minutes that set it.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/query/load.h"
#include "decoder/query/suspects.h"

#define BILLING_STEP_NS (5 * NS_PER_MINUTE)

struct billed_link {
    name_id link;
    enum direction direction;
    size_t samples;
    struct span sample; /* the one at the 95th percentile; empty if that is idle */
    double seconds;     /* of it that the probes cover */
    struct volume volume;
};

struct charge {
    struct charge_key {
        name_id team, user;
        uint32_t unattributed;
    } key;
    struct volume volume;
    uint64_t billed_to_server; /* of its bytes: the client has no agent */
    struct volume p95;         /* summed over the links; `bytes` is in bits a second */
};

struct chargeback {
    struct catalog *catalog;
    const struct query *query;
    struct span covered;
    struct charge *charges; /* by team, the largest first; what has no owner comes last */
    size_t charge_count;
    struct charge total;
    struct billed_link *links;
    size_t link_count;
    struct map clients; /* behind the bytes that are billed to a server */

    struct volume by_reason[REASON_COUNT];
    struct map by_user;
    struct loads loads;

    /* While the billed five minutes are read */
    struct map sample_links, in_samples;
    int64_t sample_start_ns;
};

/* It must be released even if this fails. */
int chargeback_make(struct chargeback *chargeback, const struct traffic *traffic,
                    const struct query *query, struct error *err);
void chargeback_release(struct chargeback *chargeback);

/* The sum of the team whose charges start at `first`; sets `after` to where they end. */
struct charge chargeback_team(const struct chargeback *chargeback, size_t first, size_t *after);

/* Each link's percentile, from finished loads of BILLING_STEP_NS. Free it. */
struct billed_link *bill_links(const struct loads *loads, const struct query *query, size_t *count);
double billed_link_bps(const struct billed_link *link);

json_t *chargeback_json(const struct chargeback *chargeback);
