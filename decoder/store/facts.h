/* What an answer needs beside the shares, and a store therefore keeps: coverage, counters and
 * warnings. */
#pragma once

#include "decoder/query/traffic.h"

struct coverage_fact {
    name_id link, point, site;
    int64_t interval_ns;
    struct span span;
};

struct facts_visitor {
    void (*coverage)(void *context, const struct coverage_fact *coverage);
    void (*counter)(void *context, const struct counter_record *counter); /* may be NULL */
    void (*warning)(void *context, const struct warning *warning,
                    struct span span); /* may be NULL */
    void *context;
};

/* Those within the period, after its join. */
void facts_visit(const struct catalog *catalog, struct span period,
                 const struct facts_visitor *visitor);

/* Putting them back. Counters go through catalog_add_counter, and then catalog_order_counters. */
void facts_add_coverage(struct catalog *catalog, const struct coverage_fact *coverage);

/* A warning that was stored `times` times in the scan's range; `message` is the first. `link` may
 * be empty. */
void facts_add_warning(struct catalog *catalog, const struct scan *scan, const char *code,
                       const char *link, const char *message, int64_t times);

/* How far around a scan's range the counters are needed; empty if not at all. */
struct span facts_counter_span(const struct scan *scan);

/* The store no longer has what the question needs for that time. */
void facts_warn_expired(struct warnings *warnings, const char *what, int64_t first_ns);
