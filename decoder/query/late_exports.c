#include "decoder/query/late_exports.h"

#include "decoder/query/mirror_loss.h"

void late_exports_warn(const struct catalog *catalog, const struct query *query, struct span range)
{
    char name[FEED_TEXT_SIZE], late[TIME_TEXT_SIZE], since[TIME_TEXT_SIZE];

    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);
        const struct span awaited = span_intersect(feed_awaited_span(feed), range);

        if (!span_length(awaited) || !query_matches_link(query, feed->key.name))
            continue;

        /* A probe may be an interval behind the receiver. */
        struct span_set probed =
            link_sound_time(catalog, feed->key.name, awaited, MEASURED_BY_PROBE);
        const int64_t probed_ns = span_set_overlap(&probed, awaited);

        if (!probed_ns || probed_ns + catalog->slot_ns < span_length(awaited))
            warning_place(
                warnings_add(catalog->warnings, WARNING_LATE_EXPORTS,
                             "%s: records come up to %s after their packets, so the figures since "
                             "%s will still grow; a shorter active timeout on the router helps",
                             feed_describe(catalog, &feed->key, name),
                             duration_format(feed->late_ns, late),
                             time_format(time_floor(awaited.start_ns, NS_PER_SECOND), since)),
                feed->key.name, awaited);
        span_set_release(&probed);
    }
}
