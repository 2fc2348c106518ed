/*
 * The one way in which answers get facts, be it from a join of batches or from a store. A scan says
 * what it needs, so that a store can answer from the fewest rows that still give the same result.
 */
#pragma once

#include "decoder/facts/query.h"
#include "decoder/input/catalog.h"

#define WANT(kind) (1U << (kind))

/* Says whether whoever asked has gone away. All zero: never. */
struct cancellation {
    bool (*has_come)(void *context);
    void *context;
};

static inline bool cancellation_has_come(struct cancellation cancellation)
{
    return cancellation.has_come && cancellation.has_come(cancellation.context);
}

static inline int cancellation_check(struct cancellation cancellation, struct error *err)
{
    return cancellation_has_come(cancellation) ? error_set(err, "the question was withdrawn") : 0;
}

struct scan {
    struct span range; /* of the intervals' starts */
    unsigned wanted;   /* WANT() of each kind; with none, only the sources are described */
    enum scope scope;  /* readings are always of each link */
    column_set needed; /* of shares; their other dimensions, and ip_bytes, may be null */

    /*
     * Loads, and shares whose time is needed, may have it rounded down to any divisor of this; with
     * 0 not at all. Other facts may be sums over any part of the range.
     */
    int64_t step_ns;

    /* Moments, as spans of 1 ns, that no fact should be a sum across. May be NULL. */
    const struct span_set *edges;

    /* Only the links that pass its conditions on `link`; and see wants_link. May be NULL. */
    const struct query *links_of;

    /* Shares that fail it may be left out. Movers and suspects are of those that pass. May be NULL.
     */
    const struct query *filter;

    bool takes_hours;    /* where nothing finer is kept, hours are better than nothing */
    bool takes_minutes;  /* likewise a minute that an edge cuts, if its batches are gone */
    bool wants_counters; /* the switches', around the range */
    bool wants_tcp;      /* shares and movers have TCP's health, and stalled ones have no bytes */
    bool skips_owners;   /* only the wire's dimensions matter, so a join need not look for any */
    bool partial;        /* one of several ranges, which may well have no data */
    bool quiet;          /* a second pass, over time that has been described and warned of */

    struct cancellation cancellation;

    /* Facts come in any order. */
    void (*shares)(void *context, const struct share *shares, size_t count);
    void (*facts)(void *context, enum fact_kind kind, const struct fact *fact);
    bool (*wants_link)(void *context, name_id link); /* may be NULL */

    /* Asked after a slot's movers, of each: whether to go on to its hosts and peers. May be NULL.
     */
    bool (*wants_ends)(void *context, const struct fact *mover);
    void *context;
};

struct handshakes;

/* What a question is asked of. */
struct traffic {
    /* Names, warnings, links, coverage and counters. They are whole only after a scan. */
    struct catalog *catalog;
    int (*scan)(const struct traffic *traffic, const struct scan *scan, struct error *err);

    /* Looks far and wide for the socket records of handshakes that have none. May be NULL. */
    void (*match_handshakes)(const struct traffic *traffic, struct handshakes *handshakes);
    void *context;

    /* Under a mask: all traffic, only to judge whether an answer is complete. See mask.h. */
    const struct traffic *unmasked;
};

static inline bool scan_wants(const struct scan *scan, enum fact_kind kind)
{
    return scan->wanted & WANT(kind);
}

static inline bool scan_wants_link(const struct scan *scan, name_id link)
{
    return (!scan->links_of || query_matches_link(scan->links_of, link)) &&
           (!scan->wants_link || scan->wants_link(scan->context, link));
}

static inline struct fact_sink scan_sink(const struct scan *scan)
{
    return (struct fact_sink){scan->facts, scan->context};
}

static inline struct feed_key feed_key_of_health(const struct fact *health)
{
    const struct share *share = &health->share;

    return (struct feed_key){health->source_kind,
                             health->source_kind == SOURCE_PROBE ? share->link : share->host,
                             health->point};
}

static inline void edges_add(struct span_set *edges, struct span span)
{
    span_set_add(edges, (struct span){span.start_ns, span.start_ns + 1});
    span_set_add(edges, (struct span){span.end_ns, span.end_ns + 1});
}

/* An edge within each hour or day keeps a store from answering with sums that long. */
static inline void edges_add_within_each(struct span_set *edges, struct span range, int64_t unit_ns)
{
    for (int64_t at_ns = time_floor(range.start_ns, unit_ns) + unit_ns / 2;
         at_ns < range.end_ns + unit_ns; at_ns += unit_ns)
        span_set_add(edges, (struct span){at_ns, at_ns + 1});
}

/* The time that a fact is a sum over, or the first moment of its interval. */
static inline struct span share_period(const struct share *share)
{
    return (struct span){share->time_ns,
                         share->time_ns + MAX_OF(share->summed_seconds * NS_PER_SECOND, 1)};
}

/* Widens each end to a whole hour if it lies in time of which nothing finer is kept. */
struct span range_fit_to_hours(const struct catalog *catalog, struct span range);

void warn_of_hours(struct warnings *warnings, int64_t first_ns);

/* Makes the catalog tell of the sources during `range`, then fits that to hours and says so. */
int traffic_describe(const struct traffic *traffic, struct span *range, bool wants_counters,
                     struct error *err);

/*
 * Of the intervals that start within range, the time that a link is counted: by probes and routers,
 * by hosts, or by either. Or that of all the links that a scan wants.
 */
struct span link_probed_span(const struct catalog *catalog, name_id link, struct span range);
struct span link_hosted_span(const struct catalog *catalog, name_id link, struct span range);
struct span link_covered_span(const struct catalog *catalog, name_id link, struct span range);
struct span scan_covered_span(const struct catalog *catalog, const struct scan *scan);

/* Adds all the time that the link's probes and routers cover, or that and the hosts'. */
void link_add_probed(const struct catalog *catalog, name_id link, struct span_set *covered);
void link_add_covered(const struct catalog *catalog, name_id link, struct span_set *covered);

/* The index of the link's first counter reading at that time or later, or of whatever follows. */
size_t counters_seek(const struct catalog *catalog, name_id link, int64_t time_ns);

/* Warns where a question's range or step cuts one of the probes' intervals. */
void warn_of_unaligned_times(const struct catalog *catalog, struct span range, int64_t step_ns);

/* A scan that only adds to an answer. It leaves no warning; false if it had one that matters. */
bool scan_aside(const struct traffic *traffic, struct scan scan);

/* Whether a probe covers any of that time on a link of the site. */
bool site_is_watched(const struct catalog *catalog, name_id site, struct span range);
