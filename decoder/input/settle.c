/* Makes one consistent history out of the batches given: nothing twice, and every hole known. */
#include <stdlib.h>

#include "decoder/input/catalog.h"
#include "decoder/input/host_time.h"
#include "decoder/input/overlaps.h"
#include "decoder/input/precedence.h"
#include "decoder/input/settle_rows.h"

typedef int comparison(const void *left, const void *right);

static void sort_batches(struct catalog *catalog, comparison *compare)
{
    if (catalog->batch_count)
        qsort(catalog->batches, catalog->batch_count, sizeof *catalog->batches, compare);
}

static void remove_superseded(struct catalog *catalog)
{
    size_t kept = 0;

    for (size_t i = 0; i < catalog->batch_count; i++)
        if (!catalog->batches[i].superseded)
            catalog->batches[kept++] = catalog->batches[i];
    catalog->batch_count = kept;
}

static bool same_run(const struct stored_batch *a, const struct stored_batch *b)
{
    return a->feed == b->feed && a->header.source == b->header.source &&
           a->header.run == b->header.run;
}

static int compare_identity(const void *left, const void *right)
{
    const struct stored_batch *a = left, *b = right;

    if (a->feed != b->feed)
        return COMPARE(a->feed, b->feed);
    if (a->header.run != b->header.run)
        return COMPARE(a->header.run, b->header.run);
    if (a->header.source != b->header.source)
        return COMPARE(a->header.source, b->header.source);
    return COMPARE(a->header.sequence, b->header.sequence);
}

static int compare_start(const void *left, const void *right)
{
    const struct stored_batch *a = left, *b = right;

    if (a->header.start_ns != b->header.start_ns)
        return COMPARE(a->header.start_ns, b->header.start_ns);
    return compare_identity(a, b);
}

/* Of several copies, one that is sound stays. */
static void drop_copies(struct catalog *catalog)
{
    for (size_t i = 1; i < catalog->batch_count; i++) {
        struct stored_batch *earlier = &catalog->batches[i - 1], *later = &catalog->batches[i];

        if (compare_identity(earlier, later))
            continue;
        earlier->superseded = later->superseded = true;
        if (!catalog_load(catalog, later)) {
            const struct stored_batch damaged = *later;

            *later = *earlier;
            *earlier = damaged;
        }
        later->superseded = false;
    }
    remove_superseded(catalog);
}

/* Coverage */

static void note_coverage(struct catalog *catalog, const struct stored_batch *batch)
{
    struct feed *feed = catalog_feed(catalog, batch);
    const struct span span = batch_span(batch);

    if (span.end_ns >= feed->known.end_ns)
        feed->stopped = batch->header.last;
    if (span.end_ns >= span_set_hull(&feed->covered).end_ns) {
        feed->interval_ns = batch->header.interval_ns;
        feed->late_ns = batch->header.late_ns;
    }
    feed->known = span_hull(feed->known, span);
    span_set_add(&feed->covered, span);
    if (loss_frames(&batch->header.loss) || batch->header.loss.agent_events ||
        export_loss_any(&batch->header.loss.exports))
        span_set_add(&feed->lossy, span);
    if (mirror_may_show_copies(&batch->header.mirror))
        span_set_add(&feed->doubled, batch_copies_span(&batch->header));
    if (batch->damaged)
        span_set_add(&feed->gaps, span);
}

/* `before` and `after` are the batch's neighbours in its run, or NULL. */
static void note_gaps(struct catalog *catalog, const struct stored_batch *before,
                      const struct stored_batch *batch, const struct stored_batch *after)
{
    const struct batch_header *header = &batch->header;
    const bool follows = before && before->header.sequence + 1 == header->sequence;
    const bool is_followed = after && header->sequence + 1 == after->header.sequence;
    struct feed *feed = catalog_feed(catalog, batch);

    if (batch->superseded)
        return;
    if ((header->part > 0 && !follows) || (header->part + 1 < header->parts && !is_followed))
        span_set_add(&feed->gaps, batch_span(batch));

    /* A catalog of some span lacks a receiver's additions to other times, and those are no gap. */
    if (header->measured_by && before && !follows)
        span_set_add(&feed->gaps,
                     (struct span){header->previous_start_ns,
                                   time_ceil(header->previous_start_ns + 1, header->interval_ns)});
    if (header->measured_by || is_followed || (!after && header->last))
        return;

    /* Batches are missing, or the run was cut short: nothing is known until a run covers again. */
    const size_t next = span_set_seek(&feed->covered, header->end_ns);
    if (next < feed->covered.count)
        span_set_add(&feed->gaps,
                     (struct span){header->end_ns, feed->covered.spans[next].start_ns});

    /* They may also be an interval's late additions, which leave no hole in time. */
    if (after && header->part + 1 == header->parts && after->header.part == 0 &&
        after->header.start_ns <= header->end_ns)
        span_set_add(&feed->gaps, batch_span(batch));
}

/* A shipper may have sent some of it before it was discarded. */
static void note_discarded(struct feed *feed)
{
    feed->known = span_hull(feed->known, span_set_hull(&feed->discarded));
    span_set_remove_all(&feed->discarded, &feed->covered);
    span_set_add_all(&feed->gaps, &feed->discarded);
}

static void find_gaps(struct catalog *catalog)
{
    struct stored_batch *batches = catalog->batches;
    const size_t count = catalog->batch_count;

    for (size_t i = 0; i < count; i++)
        if (!batches[i].superseded)
            note_coverage(catalog, &batches[i]);
    for (size_t i = 0; i < count; i++)
        note_gaps(catalog, i > 0 && same_run(&batches[i - 1], &batches[i]) ? &batches[i - 1] : NULL,
                  &batches[i],
                  i + 1 < count && same_run(&batches[i], &batches[i + 1]) ? &batches[i + 1] : NULL);
    for (size_t i = 0; i < catalog->feeds.count; i++)
        note_discarded(map_item(&catalog->feeds, i));

    /* A host may be switched off, but a link carries traffic whether or not its probe runs. */
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        struct feed *feed = map_item(&catalog->feeds, i);
        int64_t since_ns = feed->known.start_ns;

        if (feed->key.kind != SOURCE_PROBE)
            continue;
        for (size_t k = 0; k < feed->covered.count; since_ns = feed->covered.spans[k++].end_ns)
            span_set_add(&feed->gaps, (struct span){since_ns, feed->covered.spans[k].start_ns});
        span_set_add(&feed->gaps, (struct span){since_ns, feed->known.end_ns});
    }
}

/* Time */

static void measure_probes(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->batch_count; i++) {
        const struct stored_batch *batch = &catalog->batches[i];
        const int64_t interval_ns = batch->header.interval_ns;

        if (batch->header.kind != SOURCE_PROBE)
            continue;
        catalog->probed = span_hull(catalog->probed, batch_span(batch));
        catalog->slot_ns =
            common_interval_ns(catalog->slot_ns ? catalog->slot_ns : interval_ns, interval_ns);
    }
}

/* Counters */

static int compare_counters(const void *left, const void *right)
{
    const struct counter_record *a = left, *b = right;

    return a->link != b->link ? COMPARE(a->link, b->link) : COMPARE(a->time_ns, b->time_ns);
}

/* A link has one reading at any one time. */
void catalog_order_counters(struct catalog *catalog)
{
    struct counter_record *counters = catalog->counters;
    size_t kept = 1;

    if (!catalog->counter_count)
        return;
    qsort(counters, catalog->counter_count, sizeof *counters, compare_counters);
    for (size_t i = 1; i < catalog->counter_count; i++)
        if (compare_counters(&counters[kept - 1], &counters[i]))
            counters[kept++] = counters[i];
    catalog->counter_count = kept;
}

int catalog_settle(struct catalog *catalog, struct error *err)
{
    sort_batches(catalog, compare_identity);
    drop_copies(catalog);
    measure_probes(catalog);
    supersede_overlapping_runs(catalog);
    find_gaps(catalog);
    remove_superseded(catalog);
    sort_batches(catalog, compare_start);
    precedence_settle(catalog);

    settle_rows(catalog);
    host_time_settle(catalog);
    catalog_order_counters(catalog);
    return catalog_check(catalog, err);
}
