#include "decoder/collector/pending.h"

#include "common/log.h"

/* Time whose batches have expired keeps its rollups: a join now would see only a part of it. */
void pending_read(struct archive *archive, struct span_set *pending)
{
    struct span_set expired = {0};
    char time[TIME_TEXT_SIZE];

    archive_read_times(archive, TIME_PENDING, pending);
    if (!pending->count)
        return;

    const struct span extent = archive_joinable_extent(archive);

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

/* Releases `time`. */
static int add(struct archive *archive, struct span_set *time, struct error *err)
{
    database_begin(archive->index);
    archive_subtract_times(archive, TIME_EXPIRED, time);
    archive_read_times(archive, TIME_PENDING, time);
    archive_write_times(archive, TIME_PENDING, time);
    span_set_release(time);
    return database_commit(archive->index, err);
}

int pending_add_everything(struct archive *archive, struct error *err)
{
    struct span_set time = {0};

    span_set_add(&time, archive_joinable_extent(archive));
    return add(archive, &time, err);
}

int pending_add_unwritten(struct archive *archive, struct store *store, struct error *err)
{
    const struct span extent = span_round_out(archive_joinable_extent(archive), NS_PER_MINUTE);
    struct span_set unwritten = {0}, own = {0};

    archive_read_filed_time(archive, extent, &unwritten);

    const int result =
        store_remove_written(store, store->ops->shapes & unit_shapes(UNIT_MINUTE), &unwritten, err);

    for (size_t i = 0; result == 0 && i < unwritten.count; i++) {
        struct span span = unwritten.spans[i];

        /* With the others' minutes after them, ours join into few stretches. */
        if (span_length(turn_first_within(store->turn, span))) {
            span.end_ns += MAX_OF(store->turn.count - 1, 0) * NS_PER_MINUTE;
            span_set_add(&own, span);
        }
    }
    span_set_release(&unwritten);
    return own.count ? add(archive, &own, err) : result;
}
