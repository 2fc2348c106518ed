/*
 * What each team and user, or other group, is billed for. Volume is counted once. Carriers bill
 * each link by the 95th percentile of its 5-minute rates, in the busier direction; a user's part in
 * that is what they moved in the very five minutes that set it.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/query/bill.h"
#include "decoder/query/percentile.h"
#include "decoder/query/suspects.h"

struct charge {
    const char *values; /* of the query's dimensions, one after another */
    bool unattributed;
    bool left_out; /* by the conditions, though it still pays its part */
    struct volume volume;
    uint64_t billed_to_server; /* of its bytes: the client has no agent */
    struct volume p95;         /* summed over the links; `bytes` is in bits a second */
    uint64_t cents;
};

struct chargeback_options {
    enum bill_basis basis;
    size_t rows_max; /* 0: no limit */
};

/* What chargeback_make returns besides 0 and -1. */
enum { CHARGEBACK_TOO_LARGE = -2 };

struct chargeback {
    struct catalog *catalog;
    struct query query; /* by team and user, unless it says otherwise */
    struct chargeback_options options;
    struct span covered;
    struct charge
        *charges; /* by team if that is first, and then the largest first; no owner last */
    size_t charge_count;
    struct charge total, unattributed;
    struct billed_link *links;
    size_t link_count;
    struct bill bill;   /* if the query is of a month */
    struct map clients; /* behind the bytes that are billed to a server */

    struct volume by_reason[REASON_COUNT];
    struct map groups, parts;
    struct loads loads;

    /* While the billed five minutes are read */
    struct map sample_links;
    int64_t sample_start_ns;
};

/* Whether the options make sense for that query. */
int chargeback_check(const struct query *query, const struct chargeback_options *options,
                     struct error *err);

/* It must be released even if this fails. */
int chargeback_make(struct chargeback *chargeback, const struct traffic *traffic,
                    const struct query *asked, const struct chargeback_options *options,
                    struct error *err);
void chargeback_release(struct chargeback *chargeback);

static inline bool chargeback_is_of_month(const struct chargeback *chargeback)
{
    return chargeback->query.period == CALENDAR_MONTH;
}

static inline bool chargeback_has_teams(const struct chargeback *chargeback)
{
    return COLUMN_IS(chargeback->query.by[0], team);
}

const void *charge_value(const struct chargeback *chargeback, const struct charge *charge,
                         size_t column);

/* The sum of the team whose charges start at `first`; sets `after` to where they end. */
struct charge chargeback_team(const struct chargeback *chargeback, size_t first, size_t *after);

json_t *chargeback_json(const struct chargeback *chargeback);
