#include "decoder/input/overlaps.h"

#include <stdlib.h>

#include "probe/file/replay.h"

struct placed_batch {
    struct stored_batch *batch;
    int64_t slot;
};

/* One run's batches in one slot. */
struct contender {
    const struct placed_batch *batches;
    size_t count;
    struct span frames; /* its end is the last frame's time */
    uint64_t bytes;
    bool sampled, flawed, beaten;
};

static int compare_places(const struct placed_batch *a, const struct placed_batch *b)
{
    if (a->batch->feed != b->batch->feed)
        return COMPARE(a->batch->feed, b->batch->feed);
    return COMPARE(a->slot, b->slot);
}

static int compare_placed(const void *left, const void *right)
{
    const struct placed_batch *a = left, *b = right;
    const int by_place = compare_places(a, b);

    /* The catalog is in the order of runs and sequence numbers. */
    return by_place ? by_place : COMPARE(a->batch, b->batch);
}

/* The better comes first. */
static int compare_contenders(const void *left, const void *right)
{
    const struct contender *a = left, *b = right;

    if (a->flawed != b->flawed)
        return COMPARE(a->flawed, b->flawed);
    if (a->bytes != b->bytes)
        return COMPARE(b->bytes, a->bytes);
    if (a->sampled != b->sampled)
        return COMPARE(a->sampled, b->sampled);
    return COMPARE(a->batches, b->batches);
}

/* Sums up the run that the batches start with. */
static struct contender first_contender(struct catalog *catalog, const struct placed_batch *batches,
                                        size_t count)
{
    struct contender contender = {.batches = batches, .frames = {TIME_MAX, 0}};
    size_t parts = 0;

    for (; contender.count < count; contender.count++) {
        struct stored_batch *batch = batches[contender.count].batch;
        const struct batch_header *header = &batch->header;

        if (header->run != batches[0].batch->header.run)
            break;
        batch->superseded = true; /* so that damage here makes no gap yet */
        contender.flawed |= !catalog_load(catalog, batch);
        contender.sampled |= header->sample_max > 1;
        contender.bytes += header->bytes;
        parts += header->part == 0 ? header->parts : 0;
        if (header->last_frame_ns || header->frames) {
            contender.frames.start_ns = MIN_OF(contender.frames.start_ns, header->first_frame_ns);
            contender.frames.end_ns = MAX_OF(contender.frames.end_ns, header->last_frame_ns);
        }
    }
    contender.flawed |= parts != contender.count;
    return contender;
}

/* Rotated files that were metered apart may overlap a little, from reordering. */
static bool saw_same_frames(struct span a, struct span b)
{
    if (a.start_ns > a.end_ns || b.start_ns > b.end_ns)
        return false;

    const struct span early = a.start_ns < b.start_ns ? a : b,
                      late = a.start_ns < b.start_ns ? b : a;

    return !replay_continues(early.start_ns, early.end_ns, late.start_ns);
}

/* Returns whether a run was beaten. */
static bool choose_runs(struct catalog *catalog, const struct placed_batch *batches, size_t count)
{
    struct contender *contenders = memory_alloc(count, sizeof *contenders);
    size_t runs = 0;
    bool any_beaten = false;

    for (size_t at = 0; at < count; at += contenders[runs++].count)
        contenders[runs] = first_contender(catalog, batches + at, count - at);
    qsort(contenders, runs, sizeof *contenders, compare_contenders);

    for (struct contender *run = contenders; run < contenders + runs; run++) {
        for (const struct contender *better = contenders; better < run; better++)
            run->beaten |= !better->beaten && saw_same_frames(better->frames, run->frames);
        for (size_t i = 0; i < run->count; i++)
            run->batches[i].batch->superseded = run->beaten;
        any_beaten |= run->beaten;
    }
    free(contenders);
    return any_beaten;
}

static void warn_of_overlap(struct catalog *catalog, const struct stored_batch *batch)
{
    char feed[FEED_TEXT_SIZE], time[TIME_TEXT_SIZE];

    warnings_add(catalog->warnings, WARNING_OVERLAPPING_RUNS,
                 "%s: several captures or runs cover the same time, first at %s, and only one is "
                 "counted; if they saw different traffic, give each its own link or point, as in "
                 "@rx=FILE or --point rx",
                 feed_describe(catalog, &catalog_feed(catalog, batch)->key, feed),
                 time_format(batch->header.start_ns, time));
}

void supersede_overlapping_runs(struct catalog *catalog)
{
    struct placed_batch *placed = memory_alloc(catalog->batch_count, sizeof *placed);
    const struct stored_batch *warned = NULL;
    size_t count = 0;

    for (size_t i = 0; i < catalog->batch_count; i++) {
        struct stored_batch *batch = &catalog->batches[i];

        if (batch->header.kind == SOURCE_PROBE)
            placed[count++] =
                (struct placed_batch){batch, batch->header.start_ns / catalog->slot_ns};
    }
    qsort(placed, count, sizeof *placed, compare_placed);

    for (size_t first = 0, after = 0; first < count; first = after) {
        const struct stored_batch *batch = placed[first].batch;

        while (after < count && !compare_places(&placed[first], &placed[after]))
            after++;
        if (batch->header.run != placed[after - 1].batch->header.run &&
            choose_runs(catalog, placed + first, after - first) &&
            !(warned && warned->feed == batch->feed))
            warn_of_overlap(catalog, warned = batch);
    }
    free(placed);
}
