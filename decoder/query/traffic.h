/*
 * Where a question's shares come from: the join of a catalog, or a store's rollups. A scan says
 * what it needs, so that a store can answer from the coarsest rows that still give the same result.
 */
#pragma once

#include "decoder/query/query.h"

/* A bit for each of `dimensions`. */
typedef uint32_t dimension_set;

#define DIMENSION_BIT(member) dimension_bit_at(offsetof(struct share, member))

dimension_set dimension_bit_at(size_t offset);

/* Those in `by` and in `where`. */
dimension_set query_dimensions(const struct query *query);

/* For a scan that does not tell times apart. */
#define STEP_ANY NS_PER_DAY

struct scan {
    struct join_request request; /* without `batch` and `tally` */
    dimension_set needed;        /* other members of the shares may be null */
    int64_t step_ns; /* times may be rounded down to any divisor of this; 0: not at all */

    /* Shares that do not match it may be left out, or not. May be NULL. */
    const struct query *filter;
};

struct traffic {
    /* Its names, warnings, links, coverage and counters; a store's has no batches. */
    struct catalog *catalog;

    /* Shares come in any order. Coverage and counters are whole only after a scan. */
    int (*scan)(const struct traffic *traffic, const struct scan *scan, struct error *err);
    void *context;
};

struct traffic traffic_of_catalog(struct catalog *catalog);
