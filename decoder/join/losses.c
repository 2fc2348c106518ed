#include "decoder/join/losses.h"

#include <inttypes.h>
#include <stdlib.h>

#include "decoder/join/export_losses.h"

/* The usual interval, by which sources' latest batches differ when none is late. */
#define SOURCES_APART_NS (10 * NS_PER_SECOND)

struct feed_loss {
    struct loss loss;
    uint64_t frames; /* that were metered */
    struct mirror_signs mirror;
    bool copies_in_an_interval;
    struct span sliced; /* from the first interval with sliced frames to the last */
};

/* "for 30s, first at TIME", or NULL if none of the set is in range. Free it. */
static char *describe_extent(const struct span_set *set, struct span range)
{
    const int64_t length_ns = span_set_overlap(set, range);
    char length[TIME_TEXT_SIZE], first[TIME_TEXT_SIZE];

    if (!length_ns)
        return NULL;
    return memory_printf(
        "for %s, first at %s", duration_format(time_ceil(length_ns, NS_PER_MS), length),
        time_format(time_floor(span_set_extent(set, range).start_ns, NS_PER_MS), first));
}

void losses_warn_of_gaps(const struct catalog *catalog, const struct feed_key *source,
                         const struct span_set *gaps, struct span range, const char *cause)
{
    char *extent = describe_extent(gaps, range), name[FEED_TEXT_SIZE];

    if (extent)
        warning_place(warnings_add(catalog->warnings, WARNING_GAP, "%s: batches are missing %s%s",
                                   feed_describe(catalog, source, name), extent, cause),
                      source->kind == SOURCE_PROBE ? source->name : NAME_NONE,
                      span_set_extent(gaps, range));
    free(extent);
}

static void warn_of_feed(const struct catalog *catalog, const struct feed *feed,
                         const struct feed_loss *sum, struct span range)
{
    const struct loss *loss = &sum->loss;
    const uint64_t dropped = loss_frames(loss);
    char *lossy = describe_extent(&feed->lossy, range);
    const name_id link = feed->key.kind == SOURCE_PROBE ? feed->key.name : NAME_NONE;
    const char *cause = loss->batches ? "; its spool was full or could not be written" : "";
    char name[FEED_TEXT_SIZE];

    if (span_set_overlap(&feed->discarded, range))
        cause = "; its spool was full, and --spool-limit discarded the oldest";
    feed_describe(catalog, &feed->key, name);
    if (span_set_overlap(&feed->gaps, range))
        losses_warn_of_gaps(catalog, &feed->key, &feed->gaps, range, cause);
    else if (loss->batches)
        warning_place(warnings_add(catalog->warnings, WARNING_GAP,
                                   "%s: %" PRIu64
                                   " earlier batches were lost: its spool was full or could not "
                                   "be written",
                                   name, loss->batches),
                      link, range);
    if (dropped && lossy)
        warning_place(warnings_add(catalog->warnings, WARNING_DROPPED_FRAMES,
                                   "%s: the probe dropped %" PRIu64 " frames (%.3g%%; NIC %" PRIu64
                                   ", mbuf pool %" PRIu64 ", kernel ring %" PRIu64 ") %s",
                                   name, dropped,
                                   100.0 * (double)dropped / (double)(dropped + sum->frames),
                                   loss->nic_frames, loss->mbuf_frames, loss->kernel_frames, lossy),
                      link, span_set_extent(&feed->lossy, range));
    if (lossy)
        export_losses_warn(catalog, feed, &loss->exports, span_set_extent(&feed->lossy, range),
                           lossy);
    if (loss->agent_events && lossy)
        warning_place(warnings_add(catalog->warnings, WARNING_AGENT_LOSS,
                                   "%s lost %" PRIu64 " events %s: its maps were full", name,
                                   loss->agent_events, lossy),
                      link, span_set_extent(&feed->lossy, range));
    if (sum->copies_in_an_interval || mirror_shows_copies(&sum->mirror))
        warning_place(warnings_add(catalog->warnings, WARNING_DUPLICATE_FRAMES,
                                   "%s: " MIRROR_COPIES_ADVICE, name),
                      link, range);
    if (mirror_shows_strays(&sum->mirror, sum->frames))
        warnings_add(catalog->warnings, WARNING_NOT_ERSPAN, "%s: " MIRROR_STRAYS_ADVICE, name);
    if (span_length(sum->sliced))
        warning_place(warnings_add(catalog->warnings, WARNING_SLICED_FRAMES,
                                   "%s: " MIRROR_SLICES_ADVICE, name),
                      link, sum->sliced);
    free(lossy);
}

/* How far any source has got. No clock that is ahead makes that the future. */
static int64_t heard_until_ns(const struct catalog *catalog)
{
    int64_t end_ns = 0;

    for (size_t i = 0; i < catalog->feeds.count; i++)
        end_ns = MAX_OF(end_ns, ((struct feed *)map_item(&catalog->feeds, i))->known.end_ns);
    return MAX_OF(catalog->probed.end_ns, MIN_OF(end_ns, time_now()));
}

/* Sources do not report in step, so a probe may be one interval behind the others. */
static void warn_if_silent(const struct catalog *catalog, const struct feed *feed,
                           struct span range)
{
    struct span silence = {
        feed->known.end_ns,
        MIN_OF(heard_until_ns(catalog), feed->known.end_ns + AGENT_ADDRESS_HORIZON_NS)};
    struct span_set missed = {0};

    if (feed->stopped || span_length(silence) <= MAX_OF(catalog->slot_ns, SOURCES_APART_NS))
        return;
    span_set_add(&missed, silence);
    span_set_remove_all(&missed, &feed->passed_over);
    losses_warn_of_gaps(catalog, &feed->key, &missed, range,
                        feed->measured_by ? "; the router or its receiver has fallen silent"
                                          : "; its probe has not been heard from since");
    span_set_release(&missed);
}

/* Without the faults of the time in which the link's other witness counts. Release those sets. */
static struct feed feed_while_counted(const struct feed *feed)
{
    struct feed counted = *feed;

    counted.gaps = counted.lossy = (struct span_set){0};
    span_set_add_all(&counted.gaps, &feed->gaps);
    span_set_add_all(&counted.lossy, &feed->lossy);
    span_set_remove_all(&counted.gaps, &feed->passed_over);
    span_set_remove_all(&counted.lossy, &feed->passed_over);
    return counted;
}

/* Before a probe's first batch and after its clean stop, nothing was expected of it. */
static void warn_of_stand_in(const struct catalog *catalog, const struct feed *feed,
                             struct span range)
{
    const struct span expected = {
        feed->known.start_ns, feed->known.end_ns + (feed->stopped ? 0 : AGENT_ADDRESS_HORIZON_NS)};
    const struct span time = span_intersect(range, expected);
    char *extent = feed->measured_by ? NULL : describe_extent(&feed->passed_over, time);
    char name[FEED_TEXT_SIZE];

    if (extent)
        warning_place(
            warnings_add(catalog->warnings, WARNING_EXPORTS_STOOD_IN,
                         "%s: the probe was absent, dropped frames or saw none %s, so the "
                         "router's exports are counted then",
                         feed_describe(catalog, &feed->key, name), extent),
            feed->key.name, span_set_extent(&feed->passed_over, time));
    free(extent);
}

void losses_warn_of_no_data(struct warnings *warnings, struct span probed)
{
    char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE];

    if (!span_length(probed))
        warnings_add(warnings, WARNING_NO_TRAFFIC_DATA,
                     "the input has no probe's batches, no packets and no hosts' counts: "
                     "add a probe's or an agent's spool, or a capture");
    else
        warnings_add(warnings, WARNING_NO_TRAFFIC_DATA,
                     "no probe covers that time and link; the input runs from %s to %s",
                     time_format(probed.start_ns, start), time_format(probed.end_ns, end));
}

void losses_warn(const struct catalog *catalog, const struct scan *scan)
{
    struct feed_loss *sums = memory_alloc(catalog->feeds.count, sizeof *sums);

    for (size_t i = 0; i < catalog->batch_count; i++) {
        const struct batch_header *header = &catalog->batches[i].header;
        struct feed_loss *sum = &sums[catalog->batches[i].feed];

        if (catalog->batches[i].passed_over)
            continue;
        sum->copies_in_an_interval |= mirror_shows_copies(&header->mirror) &&
                                      span_overlap(scan->range, batch_copies_span(header));
        if (!span_holds(scan->range, batch_interval_start_ns(header)))
            continue;
        sum->frames += header->frames;
        mirror_signs_add(&sum->mirror, &header->mirror);
        if (mirror_shows_slices(&header->mirror, header->frames))
            sum->sliced = span_hull(sum->sliced, (struct span){header->start_ns, header->end_ns});
        sum->loss.nic_frames += header->loss.nic_frames;
        sum->loss.mbuf_frames += header->loss.mbuf_frames;
        sum->loss.kernel_frames += header->loss.kernel_frames;
        sum->loss.agent_events += header->loss.agent_events;
        export_loss_add(&sum->loss.exports, &header->loss.exports);
        sum->loss.batches += header->loss.batches;
    }
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_AGENT ||
            (feed->key.kind == SOURCE_POLLER && span_set_overlap(&feed->discarded, scan->range)) ||
            (feed->key.kind == SOURCE_PROBE && scan_wants_link(scan, feed->key.name))) {
            struct feed counted = feed_while_counted(feed);

            warn_of_feed(catalog, &counted, &sums[i], scan->range);
            span_set_release(&counted.gaps);
            span_set_release(&counted.lossy);
            warn_of_stand_in(catalog, feed, scan->range);
            if (feed->key.kind == SOURCE_PROBE)
                warn_if_silent(catalog, feed, scan->range);
        }
    }
    free(sums);
    if (!scan->partial && !span_length(scan_covered_span(catalog, scan)))
        losses_warn_of_no_data(catalog->warnings, catalog->probed);
}

void losses_give_health(const struct catalog *catalog, const struct scan *scan)
{
    for (size_t i = catalog_seek(catalog, scan->range.start_ns); i < catalog->batch_count; i++) {
        const struct batch_header *header = &catalog->batches[i].header;
        struct fact fact = fact_of_interval(header->link, batch_interval_start_ns(header));

        if (!span_holds(scan->range, fact.share.time_ns))
            continue;
        fact.source_kind = header->kind;
        fact.share.host = header->source;
        fact.point = header->point;
        fact.batches = 1;
        fact.dropped_frames = loss_frames(&header->loss);
        fact.lost_events = header->loss.agent_events;
        fact.lost_batches = header->loss.batches;
        fact.sample_max = header->sample_max;
        fact_sink_put(scan_sink(scan), FACT_HEALTH, &fact);
    }
}
