#include "decoder/archive/retention_clock.h"

#include <stdlib.h>

#include "common/log.h"

#define SAVE_EVERY_NS NS_PER_MINUTE
#define JUMP_MIN_NS (2 * SAVE_EVERY_NS)

/* A new index knows of no earlier run, so its newest file stands in. */
static int load(struct retention_clock *clock, struct archive *archive, int64_t now_ns,
                struct error *err)
{
    const int64_t seen_ns = database_number(
        archive->index, now_ns,
        "SELECT coalesce((SELECT max(seen_ns) FROM clock), (SELECT max(arrived_ns) FROM files))",
        "");

    archive_read_times(archive, TIME_SKIPPED, &clock->skipped);
    if (database_check(archive->index, err) < 0)
        return -1;
    clock->now_ns = seen_ns;
    return 0;
}

/* Stamps from before the clock went back would keep files, and hide silence, until it returns. */
static void pull_back_stamps(struct archive *archive, int64_t now_ns)
{
    database_run(archive->index, "UPDATE files SET arrived_ns = ?1 WHERE arrived_ns > ?1", "i",
                 now_ns);
    database_run(archive->index, "UPDATE feeds SET end_ns = ?1 WHERE end_ns > ?1 AND start_ns < ?1",
                 "i", now_ns);
}

static int save(struct retention_clock *clock, struct archive *archive, bool went_back,
                struct error *err)
{
    database_begin(archive->index);
    if (went_back)
        pull_back_stamps(archive, clock->now_ns);
    database_run(archive->index, "INSERT OR REPLACE INTO clock VALUES (1, ?)", "i", clock->now_ns);
    archive_write_times(archive, TIME_SKIPPED, &clock->skipped);
    if (database_commit(archive->index, err) < 0)
        return -1;
    clock->saved_ns = clock->now_ns;
    return 0;
}

int retention_clock_tick(struct retention_clock *clock, struct archive *archive, struct error *err)
{
    const int64_t now_ns = time_now(), monotonic_ns = time_monotonic();
    const bool first = !clock->monotonic_ns;
    char length[TIME_TEXT_SIZE];

    if (first && load(clock, archive, now_ns, err) < 0)
        return -1;

    /* The step may have come at any moment since the last tick, and stamps on both sides of it. */
    const int64_t jump_ns =
        now_ns - clock->now_ns - (first ? 0 : monotonic_ns - clock->monotonic_ns);
    if (jump_ns > JUMP_MIN_NS) {
        span_set_add(&clock->skipped, (struct span){clock->now_ns, now_ns});
        log_info("%s %s, which does not count towards the age of any data",
                 first ? "by the clock, the collector was stopped for"
                       : "the clock stepped forward by",
                 duration_format(time_floor(jump_ns, NS_PER_SECOND), length));
    }
    span_set_remove(&clock->skipped, (struct span){now_ns, TIME_MAX});
    clock->now_ns = now_ns;
    clock->monotonic_ns = monotonic_ns;
    if (llabs(now_ns - clock->saved_ns) < SAVE_EVERY_NS)
        return 0;
    return save(clock, archive, jump_ns < -JUMP_MIN_NS, err);
}

int64_t retention_clock_cutoff(const struct retention_clock *clock, int64_t age_ns)
{
    int64_t cutoff_ns = clock->now_ns - age_ns;

    for (size_t i = clock->skipped.count; i-- && clock->skipped.spans[i].end_ns > cutoff_ns;)
        cutoff_ns -= span_length(clock->skipped.spans[i]);
    return MAX_OF(cutoff_ns, 0);
}

void retention_clock_release(struct retention_clock *clock)
{
    span_set_release(&clock->skipped);
}
