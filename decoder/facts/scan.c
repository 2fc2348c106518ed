#include "decoder/facts/scan.h"

struct span link_probed_span(const struct catalog *catalog, name_id link, struct span range)
{
    struct span covered = {0};

    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind != SOURCE_PROBE || feed->key.name != link || !feed->interval_ns)
            continue;

        const struct span whole_intervals = {time_ceil(range.start_ns, feed->interval_ns),
                                             time_ceil(range.end_ns, feed->interval_ns)};

        for (size_t k = 0; k < feed->covered.count; k++)
            covered = span_hull(covered, span_intersect(feed->covered.spans[k], whole_intervals));
    }
    return span_length(covered) ? covered : (struct span){0};
}

struct span link_hosted_span(const struct catalog *catalog, name_id link, struct span range)
{
    const struct catalog_link *known = map_find(&catalog->links, &link);

    if (!known || !known->by_hosts.count)
        return (struct span){0};
    return span_set_extent(&known->by_hosts,
                           (struct span){time_ceil(range.start_ns, catalog->slot_ns),
                                         time_ceil(range.end_ns, catalog->slot_ns)});
}

struct span link_covered_span(const struct catalog *catalog, name_id link, struct span range)
{
    return span_hull(link_probed_span(catalog, link, range),
                     link_hosted_span(catalog, link, range));
}

struct span scan_covered_span(const struct catalog *catalog, const struct scan *scan)
{
    struct span covered = {0};

    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        if (scan_wants_link(scan, link->name))
            covered = span_hull(covered, link_covered_span(catalog, link->name, scan->range));
    }
    return covered;
}

void link_add_probed(const struct catalog *catalog, name_id link, struct span_set *covered)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_PROBE && feed->key.name == link)
            span_set_add_all(covered, &feed->covered);
    }
}

void link_add_covered(const struct catalog *catalog, name_id link, struct span_set *covered)
{
    const struct catalog_link *known = map_find(&catalog->links, &link);

    link_add_probed(catalog, link, covered);
    if (known)
        span_set_add_all(covered, &known->by_hosts);
}

size_t counters_seek(const struct catalog *catalog, name_id link, int64_t time_ns)
{
    size_t low = 0, high = catalog->counter_count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const struct counter_record *it = &catalog->counters[middle];

        if (it->link != link ? it->link > link : it->time_ns >= time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct span range_fit_to_hours(const struct catalog *catalog, struct span range)
{
    if (span_set_overlap(&catalog->hours_only, (struct span){range.start_ns, range.start_ns + 1}))
        range.start_ns = time_floor(range.start_ns, NS_PER_HOUR);
    if (span_set_overlap(&catalog->hours_only, (struct span){range.end_ns - 1, range.end_ns}))
        range.end_ns = time_ceil(range.end_ns, NS_PER_HOUR);
    return range;
}

void warn_of_hours(struct warnings *warnings, int64_t first_ns)
{
    char time[TIME_TEXT_SIZE];

    warnings_add(warnings, WARNING_EXPIRED,
                 "finer readings have expired, first at %s, so that time is given by the hour, "
                 "which hides whatever was shorter",
                 time_format(time_floor(first_ns, NS_PER_HOUR), time));
}

int traffic_describe(const struct traffic *traffic, struct span *range, bool wants_counters,
                     struct error *err)
{
    const struct scan scan = {.range = *range,
                              .scope = SCOPE_EACH_LINK,
                              .takes_hours = true,
                              .wants_counters = wants_counters,
                              .quiet = true};

    if (traffic->scan(traffic, &scan, err) < 0)
        return -1;
    *range = range_fit_to_hours(traffic->catalog, *range);
    if (span_length(*range) > span_length(scan.range))
        warn_of_hours(traffic->catalog->warnings,
                      span_set_hull(&traffic->catalog->hours_only).start_ns);
    return 0;
}

static bool cuts_an_interval(const struct catalog *catalog, int64_t time_ns)
{
    return time_ns % catalog->slot_ns && span_holds(catalog->probed, time_ns);
}

void warn_of_unaligned_times(const struct catalog *catalog, struct span range, int64_t step_ns)
{
    char interval[TIME_TEXT_SIZE];

    if (!catalog->slot_ns)
        return;
    duration_format(catalog->slot_ns, interval);
    if (cuts_an_interval(catalog, range.start_ns) || cuts_an_interval(catalog, range.end_ns))
        warnings_add(catalog->warnings, WARNING_UNALIGNED_TIME,
                     "--since or --until falls within one of the probes' %s intervals, which "
                     "counts whole if it starts within the range",
                     interval);
    if (step_ns % catalog->slot_ns)
        warnings_add(catalog->warnings, WARNING_UNALIGNED_TIME,
                     "--step is no multiple of the probes' %s interval, which counts whole in the "
                     "step in which it starts",
                     interval);
}

bool scan_aside(const struct traffic *traffic, struct scan scan)
{
    struct warnings *warnings = traffic->catalog->warnings;
    const struct warnings kept = warnings_set_aside(warnings);

    scan.quiet = true;

    const bool whole =
        traffic->scan(traffic, &scan, &(struct error){0}) == 0 && warnings_leave_complete(warnings);

    warnings_put_back(warnings, kept);
    return whole;
}

bool site_is_watched(const struct catalog *catalog, name_id site, struct span range)
{
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        /* A link of no known site may be this one's. */
        if ((link->site == site || !link->site) &&
            span_length(link_probed_span(catalog, link->name, range)))
            return true;
    }
    return false;
}
