#include "probe/meter/exporter.h"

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

struct exporter {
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

struct exporter *exporter_new(const struct meter_settings *settings, enum meter_clock clock,
                              size_t flow_limit, struct batch_sink sink, struct error *err)
{
    struct openings *openings = openings_new(flow_limit, err);

    if (!openings)
        return NULL;

    struct exporter *exporter = memory_alloc(1, sizeof *exporter);

    exporter->openings = openings;
    exporter->live = clock == CLOCK_OF_WALL;
    exporter->row_limit = MAX_OF(flow_limit + reserve_size((uint32_t)flow_limit), LINGERING_ROWS);
    exporter->quiet = settings->quiet;
    exporter->watch.judges_directions = exporter->live && !settings->filter;
    exporter->interval_ns = settings->interval_ns;
    if (exporter->live) {
        exporter->outbox =
            outbox_start(sink, settings->max_unwritten_bytes ?: METER_UNWRITTEN_BYTES_DEFAULT, err);
        if (!exporter->outbox) {
            exporter_free(exporter);
            return NULL;
        }
        sink = outbox_sink(exporter->outbox);
    }
    exporter->writer = batch_writer_new(sink);
    return exporter;
}

void exporter_free(struct exporter *exporter)
{
    if (!exporter)
        return;
    for (size_t i = 0; i < exporter->waiting_count; i++)
        interval_free(exporter->waiting[i]);
    free(exporter->waiting);
    if (exporter->outbox)
        outbox_finish(exporter->outbox, &(struct error){0});
    batch_writer_free(exporter->writer);
    openings_free(exporter->openings);
    free(exporter);
}

void exporter_add_loss(struct exporter *exporter, const struct loss *loss)
{
    exporter->nic_frames += loss->nic_frames;
    exporter->mbuf_frames += loss->mbuf_frames;
    exporter->kernel_frames += loss->kernel_frames;
}

bool exporter_failed(const struct exporter *exporter)
{
    return exporter->failed;
}

uint64_t exporter_oldest_version(const struct exporter *exporter)
{
    uint64_t oldest = UINT64_MAX;

    for (size_t i = 0; i < exporter->waiting_count; i++)
        oldest = MIN_OF(oldest, exporter->waiting[i]->version->number);
    return oldest;
}

/* A reload may fall between two meters' turns to an interval, which then gets two batches. */
static struct interval *find_interval(struct exporter *exporter, const struct interval_table *table)
{
    const int64_t start_ns = table->start_ns;
    size_t at = 0;

    for (; at < exporter->waiting_count && exporter->waiting[at]->start_ns <= start_ns; at++)
        if (exporter->waiting[at]->start_ns == start_ns &&
            exporter->waiting[at]->version == table->version)
            return exporter->waiting[at];

    exporter->waiting = memory_reserve(exporter->waiting, &exporter->waiting_capacity,
                                       exporter->waiting_count + 1, sizeof(struct interval *));
    memmove(&exporter->waiting[at + 1], &exporter->waiting[at],
            (exporter->waiting_count++ - at) * sizeof(struct interval *));
    return exporter->waiting[at] = interval_new(table->version, start_ns);
}

void exporter_add_table(struct exporter *exporter, const struct interval_table *table)
{
    char text[TIME_TEXT_SIZE];

    if (table->overran)
        log_warning("encoding fell behind, so the interval at %s also holds later frames; "
                    "leave it a core, or use a longer interval",
                    time_format(table->start_ns, text));
    interval_add_table(find_interval(exporter, table), table);
}

static void write_batch(struct exporter *exporter, const struct config_version *version,
                        const struct batch_header *header, const struct batch_rows *rows)
{
    if (exporter->failed ||
        !batch_writer_write(exporter->writer, version->names, header, rows, &exporter->failure))
        return;
    if (exporter->live && !header->last)
        log_warning("an interval is lost: %s", exporter->failure.message);
    else
        exporter->failed = true;
}

/* Covers a time without frames, so that silence differs from absence. */
static void write_silence(struct exporter *exporter, const struct config_version *version,
                          int64_t from_ns, int64_t until_ns)
{
    struct batch_header header = version->blank_header;
    const bool singly = exporter->live && (until_ns - from_ns) / header.interval_ns <= LIVE_GAP_MAX;

    for (header.start_ns = from_ns; header.start_ns < until_ns; header.start_ns = header.end_ns) {
        header.end_ns = singly ? header.start_ns + header.interval_ns : until_ns;
        write_batch(exporter, version, &header, &(struct batch_rows){0});
    }
}

static void bridge_to(struct exporter *exporter, const struct config_version *version,
                      int64_t start_ns)
{
    const int64_t end_ns = start_ns + exporter->interval_ns;

    if (exporter->written_from_ns == exporter->written_until_ns)
        exporter->written_from_ns = exporter->written_until_ns = start_ns;
    write_silence(exporter, version, exporter->written_until_ns, start_ns);
    /* A wall clock that was set back has yet to pass the time in between. */
    if (!exporter->live)
        write_silence(exporter, version, end_ns, exporter->written_from_ns);
    exporter->written_from_ns = MIN_OF(exporter->written_from_ns, start_ns);
    exporter->written_until_ns = MAX_OF(exporter->written_until_ns, end_ns);
}

/* Live, a frame's own stamp may lie a little outside the time in which it was read. */
static int64_t clamp_time(const struct interval *interval, int64_t time_ns)
{
    return MIN_OF(MAX_OF(time_ns, interval->from_ns), interval->until_ns - 1);
}

static void write_interval(struct exporter *exporter, size_t at)
{
    struct interval *interval = exporter->waiting[at];
    const struct totals *totals = &interval->totals;
    struct batch_header header = interval->version->blank_header;

    memmove(&exporter->waiting[at], &exporter->waiting[at + 1],
            (--exporter->waiting_count - at) * sizeof(struct interval *));
    header.last = exporter->finishing && !exporter->waiting_count;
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
    header.loss.nic_frames = totals->nic_drops + atomic_exchange(&exporter->nic_frames, 0);
    header.loss.mbuf_frames = atomic_exchange(&exporter->mbuf_frames, 0);
    header.loss.kernel_frames = totals->kernel_drops + atomic_exchange(&exporter->kernel_frames, 0);
    header.loss.batches = exporter->outbox ? outbox_take_lost(exporter->outbox) : 0;

    const struct batch_rows rows = interval_finish(interval, exporter->openings);

    if (!exporter->quiet)
        mirror_watch_interval(&exporter->watch, &header, &rows);
    bridge_to(exporter, interval->version, interval->start_ns);
    write_batch(exporter, interval->version, &header, &rows);
    interval_free(interval);
}

/*
 * Whether a meter may still bring an interval table for this interval. A live meter that is further
 * back than the interval before has stalled, or its clock was set back, and is not waited for.
 */
static bool is_expected(const struct exporter *exporter, int64_t start_ns,
                        const int64_t *positions_ns, unsigned count)
{
    const int64_t earliest_ns = exporter->live ? start_ns - exporter->interval_ns : 0;

    for (unsigned i = 0; i < count; i++)
        if (positions_ns[i] == POSITION_UNKNOWN ||
            (positions_ns[i] >= earliest_ns && positions_ns[i] <= start_ns))
            return true;
    return false;
}

static bool is_due(const struct exporter *exporter, size_t at, const int64_t *positions_ns,
                   unsigned count)
{
    size_t rows = 0;

    for (size_t i = 0; i < exporter->waiting_count; i++)
        rows += exporter->waiting[i]->flow_count;

    /* A replay keeps one interval back, to have one that it can mark as the last. */
    if (!exporter->live && exporter->waiting_count == 1)
        return false;
    if (exporter->waiting_count > WAITING_MAX || rows > exporter->row_limit)
        return true;
    return (exporter->live || rows > LINGERING_ROWS) &&
           !is_expected(exporter, exporter->waiting[at]->start_ns, positions_ns, count);
}

void exporter_write_due(struct exporter *exporter, const int64_t *positions_ns, unsigned count)
{
    for (size_t at = 0; at < exporter->waiting_count;) {
        if (is_due(exporter, at, positions_ns, count))
            write_interval(exporter, at);
        else
            at++;
    }
}

int exporter_finish(struct exporter *exporter, struct error *err)
{
    exporter->finishing = true;
    while (exporter->waiting_count)
        write_interval(exporter, 0);
    if (exporter->outbox && outbox_finish(exporter->outbox, &exporter->failure) < 0)
        exporter->failed = true;
    exporter->outbox = NULL;
    if (!exporter->failed)
        return 0;
    *err = exporter->failure;
    return -1;
}
