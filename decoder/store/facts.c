#include "decoder/store/facts.h"

#include <inttypes.h>

void facts_visit(const struct catalog *catalog, struct span period,
                 const struct facts_visitor *visitor)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        for (size_t k = 0; feed->key.kind == SOURCE_PROBE && k < feed->covered.count; k++) {
            const struct catalog_link *link = map_item(&catalog->links, feed->link);
            const struct coverage_fact coverage = {link->name, feed->key.point, link->site,
                                                   feed->interval_ns,
                                                   span_intersect(feed->covered.spans[k], period)};

            if (span_length(coverage.span))
                visitor->coverage(visitor->context, &coverage);
        }
    }
    for (size_t i = 0; visitor->counter && i < catalog->counter_count; i++)
        if (span_holds(period, catalog->counters[i].time_ns))
            visitor->counter(visitor->context, &catalog->counters[i]);
    for (size_t i = 0; visitor->warning && i < catalog->warnings->count; i++) {
        const struct warning *warning = &catalog->warnings->items[i];
        const struct span span =
            span_length(warning->span) ? span_intersect(warning->span, period) : period;

        /* Whether there is any data is a matter of the question's range, not the period's. */
        if (warning->kind != WARNING_NO_TRAFFIC_DATA && span_length(span))
            visitor->warning(visitor->context, warning, span);
    }
}

void facts_add_coverage(struct catalog *catalog, const struct coverage_fact *coverage)
{
    struct feed *feed = catalog_obtain_feed(
        catalog, &(struct feed_key){SOURCE_PROBE, coverage->link, coverage->point}, coverage->site);

    feed->interval_ns = coverage->interval_ns;
    feed->known = span_hull(feed->known, coverage->span);
    span_set_add(&feed->covered, coverage->span);
    catalog->probed = span_hull(catalog->probed, coverage->span);
    catalog->slot_ns = MAX_OF(catalog->slot_ns, coverage->interval_ns);
}

void facts_add_warning(struct catalog *catalog, const struct scan *scan, const char *code,
                       const char *link, const char *message, int64_t times)
{
    enum warning_kind kind = 0;

    while (kind < WARNING_KIND_COUNT && strcmp(code, warning_code(kind)) != 0)
        kind++;
    if (kind == WARNING_KIND_COUNT || scan->request.quiet ||
        (*link && !join_wants_link(&scan->request, names_add(catalog->names, link))) ||
        (scan->request.scope == JOIN_EACH_LINK && warning_is_of_counting_once(kind)))
        return;
    if (times > 1)
        warnings_add(catalog->warnings, kind, "%s (and %" PRId64 " more like it)", message,
                     times - 1);
    else
        warnings_add(catalog->warnings, kind, "%s", message);
}

struct span facts_counter_span(const struct scan *scan)
{
    return scan->step_ns == STEP_ANY && !(scan->needed & DIMENSION_BIT(time_ns))
               ? (struct span){0}
               : span_widen(scan->request.range, NS_PER_HOUR);
}

void facts_warn_expired(struct warnings *warnings, const char *what, int64_t first_ns)
{
    char time[TIME_TEXT_SIZE];

    warnings_add(warnings, WARNING_EXPIRED,
                 "this question needs %s that have expired, first at %s; "
                 "whole minutes or hours without addresses, sport and dport are kept longest",
                 what, time_format(first_ns, time));
}
