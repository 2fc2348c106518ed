#include "probe/meter/batcher.h"

#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/meter/interval.h"
#include "probe/meter/meter.h"
#include "probe/meter/outbox.h"
#include "probe/mirror/watch.h"

enum {
    WAITING_MAX = 8,        /* intervals */
    LINGERING_ROWS = 16384, /* a replay holds this many back, in case its time returns to them */
    LIVE_GAP_MAX = 64,      /* intervals; a longer gap is a step of the clock, and gets one batch */
};

struct batcher {
    struct openings *openings;
    struct batch_writer *writer;
    struct outbox *outbox; /* live only: a replay can wait for the disk */
    int64_t interval_ns;
    struct mirror_watch watch;
    bool live, quiet, finishing;

    struct interval **waiting; /* by start */
    size_t waiting_count, waiting_capacity;
    size_t row_limit;
    int64_t written_from_ns, written_until_ns; /* equal before the first batch */

    _Atomic uint64_t nic_frames, mbuf_frames, kernel_frames;
    atomic_bool failed;
    struct error failure;
};

struct batcher *batcher_new(const struct meter_settings *settings, enum meter_clock clock,
                            size_t flow_limit, struct batch_sink sink, struct error *err)
{
    struct openings *openings = openings_new(flow_limit, clock == CLOCK_OF_WALL, err);

    if (!openings)
        return NULL;

    struct batcher *batcher = memory_alloc(1, sizeof *batcher);

    batcher->openings = openings;
    batcher->live = clock == CLOCK_OF_WALL;
    batcher->row_limit = MAX_OF(flow_limit + reserve_size((uint32_t)flow_limit), LINGERING_ROWS);
    batcher->quiet = settings->quiet;
    batcher->watch.judges_directions = batcher->live && !settings->filter;
    batcher->interval_ns = settings->interval_ns;
    if (batcher->live) {
        batcher->outbox =
            outbox_start(sink, settings->max_unwritten_bytes ?: METER_UNWRITTEN_BYTES_DEFAULT, err);
        if (!batcher->outbox) {
            batcher_free(batcher);
            return NULL;
        }
        sink = outbox_sink(batcher->outbox);
    }
    batcher->writer = batch_writer_new(sink);
    return batcher;
}

void batcher_free(struct batcher *batcher)
{
    if (!batcher)
        return;
    for (size_t i = 0; i < batcher->waiting_count; i++)
        interval_free(batcher->waiting[i]);
    free(batcher->waiting);
    if (batcher->outbox)
        outbox_finish(batcher->outbox, &(struct error){0});
    batch_writer_free(batcher->writer);
    openings_free(batcher->openings);
    free(batcher);
}

void batcher_add_loss(struct batcher *batcher, const struct loss *loss)
{
    batcher->nic_frames += loss->nic_frames;
    batcher->mbuf_frames += loss->mbuf_frames;
    batcher->kernel_frames += loss->kernel_frames;
}

bool batcher_failed(const struct batcher *batcher)
{
    return batcher->failed;
}

uint64_t batcher_oldest_version(const struct batcher *batcher)
{
    uint64_t oldest = UINT64_MAX;

    for (size_t i = 0; i < batcher->waiting_count; i++)
        oldest = MIN_OF(oldest, batcher->waiting[i]->version->number);
    return oldest;
}

/* A reload may fall between two meters' turns to an interval, which then gets two batches. */
static struct interval *find_interval(struct batcher *batcher, const struct interval_table *table)
{
    const int64_t start_ns = table->start_ns;
    size_t at = 0;

    for (; at < batcher->waiting_count && batcher->waiting[at]->start_ns <= start_ns; at++)
        if (batcher->waiting[at]->start_ns == start_ns &&
            batcher->waiting[at]->version == table->version)
            return batcher->waiting[at];

    batcher->waiting = memory_reserve(batcher->waiting, &batcher->waiting_capacity,
                                      batcher->waiting_count + 1, sizeof(struct interval *));
    memmove(&batcher->waiting[at + 1], &batcher->waiting[at],
            (batcher->waiting_count++ - at) * sizeof(struct interval *));
    return batcher->waiting[at] = interval_new(table->version, start_ns);
}

void batcher_add_table(struct batcher *batcher, const struct interval_table *table)
{
    char text[TIME_TEXT_SIZE];

    if (table->overran)
        log_warning("encoding fell behind, so the interval at %s also holds later frames; "
                    "leave it a core, or use a longer interval",
                    time_format(table->start_ns, text));
    interval_add_table(find_interval(batcher, table), table);
}

static void write_batch(struct batcher *batcher, const struct config_version *version,
                        const struct batch_header *header, const struct batch_rows *rows)
{
    if (batcher->failed ||
        !batch_writer_write(batcher->writer, version->names, header, rows, &batcher->failure))
        return;
    if (batcher->live && !header->last)
        log_warning("an interval is lost: %s", batcher->failure.message);
    else
        batcher->failed = true;
}

/* Covers a time without frames, so that silence differs from absence. */
static void write_silence(struct batcher *batcher, const struct config_version *version,
                          int64_t from_ns, int64_t until_ns)
{
    struct batch_header header = version->blank_header;
    const bool singly = batcher->live && (until_ns - from_ns) / header.interval_ns <= LIVE_GAP_MAX;

    for (header.start_ns = from_ns; header.start_ns < until_ns; header.start_ns = header.end_ns) {
        header.end_ns = singly ? header.start_ns + header.interval_ns : until_ns;
        write_batch(batcher, version, &header, &(struct batch_rows){0});
    }
}

static void bridge_to(struct batcher *batcher, const struct config_version *version,
                      int64_t start_ns)
{
    const int64_t end_ns = start_ns + batcher->interval_ns;

    if (batcher->written_from_ns == batcher->written_until_ns)
        batcher->written_from_ns = batcher->written_until_ns = start_ns;
    write_silence(batcher, version, batcher->written_until_ns, start_ns);
    /* A wall clock that was set back has yet to pass the time in between. */
    if (!batcher->live)
        write_silence(batcher, version, end_ns, batcher->written_from_ns);
    batcher->written_from_ns = MIN_OF(batcher->written_from_ns, start_ns);
    batcher->written_until_ns = MAX_OF(batcher->written_until_ns, end_ns);
}

/* Live, a frame's own stamp may lie a little outside the time in which it was read. */
static int64_t clamp_time(const struct interval *interval, int64_t time_ns)
{
    return MIN_OF(MAX_OF(time_ns, interval->from_ns), interval->until_ns - 1);
}

static void write_interval(struct batcher *batcher, size_t at)
{
    struct interval *interval = batcher->waiting[at];
    const struct totals *totals = &interval->totals;
    struct batch_header header = interval->version->blank_header;

    memmove(&batcher->waiting[at], &batcher->waiting[at + 1],
            (--batcher->waiting_count - at) * sizeof(struct interval *));
    header.last = batcher->finishing && !batcher->waiting_count;
    header.start_ns = interval->from_ns;
    header.end_ns = interval->until_ns;
    header.frames = totals->frames;
    header.mirror = totals->mirror;
    header.bytes = totals->bytes;
    header.sample_max = totals->sample_max;
    if (totals->frames) {
        header.first_frame_ns = clamp_time(interval, totals->first_frame_ns);
        header.last_frame_ns = clamp_time(interval, totals->last_frame_ns);
    }
    header.loss.nic_frames = totals->nic_drops + atomic_exchange(&batcher->nic_frames, 0);
    header.loss.mbuf_frames = atomic_exchange(&batcher->mbuf_frames, 0);
    header.loss.kernel_frames = totals->kernel_drops + atomic_exchange(&batcher->kernel_frames, 0);
    header.loss.batches = batcher->outbox ? outbox_take_lost(batcher->outbox) : 0;

    const struct batch_rows rows = interval_finish(interval, batcher->openings);

    if (!batcher->quiet)
        mirror_watch_interval(&batcher->watch, &header, &rows);
    bridge_to(batcher, interval->version, interval->start_ns);
    write_batch(batcher, interval->version, &header, &rows);
    interval_free(interval);
}

/*
 * Whether a meter may still bring a table for this interval. A live meter that is further
 * back than the interval before has stalled, or its clock was set back, and is not waited for.
 */
static bool is_expected(const struct batcher *batcher, int64_t start_ns,
                        const int64_t *positions_ns, unsigned count)
{
    const int64_t earliest_ns = batcher->live ? start_ns - batcher->interval_ns : 0;

    for (unsigned i = 0; i < count; i++)
        if (positions_ns[i] == POSITION_UNKNOWN ||
            (positions_ns[i] >= earliest_ns && positions_ns[i] <= start_ns))
            return true;
    return false;
}

static bool is_due(const struct batcher *batcher, size_t at, const int64_t *positions_ns,
                   unsigned count)
{
    size_t rows = 0;

    for (size_t i = 0; i < batcher->waiting_count; i++)
        rows += batcher->waiting[i]->flow_count;

    /* A replay keeps one interval back, to have one that it can mark as the last. */
    if (!batcher->live && batcher->waiting_count == 1)
        return false;
    if (batcher->waiting_count > WAITING_MAX || rows > batcher->row_limit)
        return true;
    return (batcher->live || rows > LINGERING_ROWS) &&
           !is_expected(batcher, batcher->waiting[at]->start_ns, positions_ns, count);
}

void batcher_write_due(struct batcher *batcher, const int64_t *positions_ns, unsigned count)
{
    for (size_t at = 0; at < batcher->waiting_count;) {
        if (is_due(batcher, at, positions_ns, count))
            write_interval(batcher, at);
        else
            at++;
    }
}

int batcher_finish(struct batcher *batcher, struct error *err)
{
    batcher->finishing = true;
    while (batcher->waiting_count)
        write_interval(batcher, 0);
    if (batcher->outbox && outbox_finish(batcher->outbox, &batcher->failure) < 0)
        batcher->failed = true;
    batcher->outbox = NULL;
    if (!batcher->failed)
        return 0;
    *err = batcher->failure;
    return -1;
}
