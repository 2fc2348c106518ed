#include "decoder/collector/rejoin.h"

#include "common/log.h"
#include "decoder/archive/outdated.h"

/* Keeps a back-fill's periods short enough that live data does not wait long behind one. */
enum { PERIOD_BYTES_MAX = 128 << 20 };

/* From the first flow, counter or probe batch to the last: nothing outside it makes a row. */
static struct span find_extent(struct archive *archive)
{
    const struct span busy = database_span(archive->index,
                                           "SELECT min(busy_start_ns), max(busy_end_ns) FROM files "
                                           "WHERE busy_end_ns > busy_start_ns AND NOT retired",
                                           "");

    return span_round_out(span_hull(archive_extent(archive), busy), NS_PER_MINUTE);
}

/* Time whose batches have expired keeps its rollups: a join now would see only a part of it. */
static void drop_unjoinable(struct archive *archive, struct span_set *pending)
{
    const struct span extent = find_extent(archive);
    struct span_set expired = {0};
    char time[TIME_TEXT_SIZE];

    span_set_remove(pending, (struct span){0, extent.start_ns});
    span_set_remove(pending, (struct span){extent.end_ns, TIME_MAX});
    archive_read_times(archive, TIME_EXPIRED, &expired);
    for (size_t i = 0; i < expired.count; i++) {
        if (span_set_overlap(pending, expired.spans[i]))
            log_warning("data came for time from %s on whose other batches have expired; the "
                        "rollups of that time stay as they are",
                        time_format(expired.spans[i].start_ns, time));
        span_set_remove(pending, expired.spans[i]);
    }
    span_set_release(&expired);
}

/* The end of a pending stretch: up to an hour that has traffic, or any length that has none. */
static struct span choose_period(struct archive *archive, struct span stretch)
{
    const int64_t busy_until_ns =
        time_ceil(database_number(archive->index, 0,
                                  "SELECT max(busy_end_ns) FROM files WHERE busy_end_ns > ? AND "
                                  "busy_start_ns < ? AND NOT retired",
                                  "s", stretch),
                  NS_PER_MINUTE);
    struct span period = {MAX_OF(stretch.start_ns, time_floor(stretch.end_ns - 1, NS_PER_HOUR)),
                          stretch.end_ns};

    if (busy_until_ns <= period.start_ns)
        return (struct span){MAX_OF(stretch.start_ns, busy_until_ns), stretch.end_ns};
    while (span_length(period) > NS_PER_MINUTE &&
           archive_bytes_within(archive, period) > PERIOD_BYTES_MAX)
        period.start_ns = period.end_ns - time_floor(span_length(period) / 2, NS_PER_MINUTE);
    return period;
}

static int join_period(struct archive *archive, struct store *store, struct span period,
                       struct collector_status *status, struct error *err)
{
    if (!span_length(turn_first_within(store->turn, period)))
        return 0;

    struct names *names = names_new();
    struct warnings warnings = {0};
    struct catalog *catalog = archive_catalog(archive, period, false, names, &warnings, err);
    const int result = catalog ? store->ops->replace(store, catalog, period, err) : -1;

    for (size_t i = 0; result == 0 && i < catalog->batch_count; i++)
        if (span_holds(period, catalog->batches[i].header.start_ns) &&
            turn_has(store->turn, catalog->batches[i].header.start_ns / NS_PER_MINUTE))
            status->flows_joined += catalog->batches[i].counts.flows;
    for (size_t i = 0; i < warnings.count; i++)
        if (warnings.items[i].kind == WARNING_DAMAGED_INPUT)
            log_warning("%s", warnings.items[i].message);
    catalog_free(catalog);
    warnings_release(&warnings);
    names_free(names);
    return result;
}

int rejoin_next(struct archive *archive, struct store *store, bool oldest,
                struct collector_status *status, struct error *err)
{
    struct span_set pending = {0};
    struct span period = {0};
    int result = 0;

    archive_read_times(archive, TIME_PENDING, &pending);
    if (pending.count) {
        drop_unjoinable(archive, &pending);
        if (pending.count) {
            period = choose_period(archive, pending.spans[oldest ? 0 : pending.count - 1]);
            status->pending_ns = span_set_overlap(&pending, ALL_TIME);
            result = database_check(archive->index, err) < 0 ||
                             join_period(archive, store, period, status, err) < 0
                         ? -1
                         : 1;
            span_set_remove(&pending, period);
        }
        if (result >= 0) {
            database_begin(archive->index);
            archive_write_times(archive, TIME_PENDING, &pending);
            outdated_clear(archive, period);
            result = database_commit(archive->index, err) < 0 ? -1 : result;
        }
    }
    if (result >= 0)
        status->pending_ns = span_set_overlap(&pending, ALL_TIME);
    span_set_release(&pending);
    return result < 0 || database_check(archive->index, err) < 0 ? -1 : result;
}

int rejoin_unwritten(struct archive *archive, struct store *store, struct error *err)
{
    struct span_set unwritten = {0}, expired = {0}, pending = {0};
    int result = store_add_unwritten(store, find_extent(archive), &unwritten, err);

    if (result == 0 && unwritten.count) {
        database_begin(archive->index);
        archive_read_times(archive, TIME_EXPIRED, &expired);
        archive_read_times(archive, TIME_PENDING, &pending);
        for (size_t i = 0; i < expired.count; i++)
            span_set_remove(&unwritten, expired.spans[i]);
        for (size_t i = 0; i < unwritten.count; i++) {
            struct span span = unwritten.spans[i];

            /* With the others' minutes after them, ours join into few stretches. */
            if (span_length(turn_first_within(store->turn, span))) {
                span.end_ns += MAX_OF(store->turn.count - 1, 0) * NS_PER_MINUTE;
                span_set_add(&pending, span);
            }
        }
        archive_write_times(archive, TIME_PENDING, &pending);
        result = database_commit(archive->index, err);
    }
    span_set_release(&unwritten);
    span_set_release(&expired);
    span_set_release(&pending);
    return result;
}

int rejoin_everything(struct archive *archive, struct error *err)
{
    struct span_set pending = {0}, expired = {0};

    database_begin(archive->index);
    span_set_add(&pending, find_extent(archive));
    archive_read_times(archive, TIME_EXPIRED, &expired);
    for (size_t i = 0; i < expired.count; i++)
        span_set_remove(&pending, expired.spans[i]);
    archive_write_times(archive, TIME_PENDING, &pending);
    span_set_release(&pending);
    span_set_release(&expired);
    return database_commit(archive->index, err);
}
