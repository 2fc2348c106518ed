/*
 * A month's cost of each link, shared out among a chargeback's rows. Each link's is shared by its
 * own traffic, in whole cents that sum to the cost.
 */
#pragma once

#include "decoder/facts/scan.h"

enum bill_basis {
    BILL_UNSAID, /* which is by p95 */
    BILL_BY_P95,
    BILL_BY_VOLUME,
    BILL_UNUSED, /* of one link: it has no traffic to share by */
};

/* "p95" or "volume", into an enum bill_basis. */
int bill_parse_basis(const char *text, void *field, struct error *err);

struct link_cost {
    name_id link;
    uint64_t cents;
    enum bill_basis basis; /* by volume if the link was idle at its percentile */
    int64_t covered_ns;    /* of the month, by its probes */
};

struct bill {
    struct span month;
    enum bill_basis basis;
    struct link_cost *links; /* those that have a cost, and that the query asks for */
    size_t link_count;
    uint64_t cents;
};

/* After a scan of the month. It warns of time without data, and of links without a cost. */
void bill_init(struct bill *bill, const struct catalog *catalog, const struct query *query,
               enum bill_basis basis);
void bill_release(struct bill *bill);

/* The part of the month for which every link has data, at least. */
double bill_coverage(const struct bill *bill);

/* "2026-03". */
const char *bill_month_format(const struct bill *bill, const struct time_zone *zone,
                              char text[TIME_TEXT_SIZE]);

struct portion {
    uint64_t weight;
    size_t row; /* of two with equal claim to an odd cent, the lower gets it */
    uint64_t cents, remainder;
};

/* Shares the cents by weight, and reorders the portions. False if they weigh nothing. */
bool bill_apportion(uint64_t cents, struct portion *portions, size_t count);

json_t *amount_json(uint64_t cents);
json_t *bill_json(const struct bill *bill, const struct query *query, const struct names *names);
