#include "decoder/collector/retention.h"

#include <fts.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "common/log.h"
#include "common/units.h"
#include "decoder/archive/database_file.h"
#include "decoder/archive/upkeep.h"
#include "decoder/store/upkeep.h"

#define RUN_EVERY_NS (5 * NS_PER_SECOND)
#define MEASURE_EVERY_NS NS_PER_MINUTE /* where there is no limit to keep */
#define TRIM_BUDGET_NS (2 * NS_PER_SECOND)
#define LIVE_NS (5 * NS_PER_MINUTE) /* time this near to now still gets batches */

enum { DISK_FREE_MIN = 1 << 20, SHORTENING_STEPS = 50 };

struct run {
    struct archive *archive;
    struct store *store;
    const struct retention_clock *clock;
    struct folder_status *status;
    struct span_set pending, held;
};

/* Age */

static int expire_batches(const struct retention_clock *clock, struct archive *archive,
                          const struct config *config, struct error *err)
{
    struct expiry expiry = {
        .arrived_before_ns = retention_clock_cutoff(clock, config->keep_batches_ns),
        .kept_from_ns = TIME_MAX,
    };

    return upkeep_expire(archive, &expiry, err);
}

static int forget_sources(const struct run *run, struct error *err)
{
    const struct config *config = run->archive->config;
    const int64_t kept_ns =
        MAX_OF(config->keep_batches_ns, MAX_OF(config->keep_minutes_ns, config->keep_hours_ns));

    return upkeep_forget(run->archive, retention_clock_cutoff(run->clock, kept_ns + NS_PER_DAY),
                         err);
}

static int read_time_in_use(struct run *run, struct error *err)
{
    run->pending.count = run->held.count = 0;
    archive_read_times(run->archive, TIME_PENDING, &run->pending);
    upkeep_held_time(run->archive, &run->held);
    return database_check(run->archive->index, err);
}

/* The store counts ages by the wall clock, so its retentions grow by what that skipped. */
static int keep_up_store(const struct run *run, int64_t minutes_ns, int64_t hours_ns,
                         struct error *err)
{
    const int64_t now_ns = run->clock->now_ns;
    struct config config = *run->archive->config;
    const struct store_upkeep upkeep = {
        .config = &config, .pending = &run->pending, .held = &run->held, .now_ns = now_ns};

    config.keep_minutes_ns = now_ns - retention_clock_cutoff(run->clock, minutes_ns);
    config.keep_hours_ns = now_ns - retention_clock_cutoff(run->clock, hours_ns);
    return store_keep_up(run->store, &upkeep, err);
}

/* Size */

static uint64_t measure(const char *folder)
{
    char *roots[] = {(char *)folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    uint64_t bytes = 0;

    for (FTSENT *entry; walk && (entry = fts_read(walk));) {
        /* The batches may be on a disk of their own. */
        if (entry->fts_info == FTS_SL && entry->fts_level == 1 &&
            !strcmp(entry->fts_name, ARCHIVE_BATCHES))
            fts_set(walk, entry, FTS_FOLLOW);
        else if (entry->fts_info == FTS_F)
            bytes += (uint64_t)entry->fts_statp->st_size;
    }
    if (walk)
        fts_close(walk);
    return bytes;
}

static int64_t measure_excess(const struct run *run)
{
    run->status->bytes = measure(run->archive->folder);
    return (int64_t)run->status->bytes - (int64_t)run->status->max_bytes;
}

static struct span live_time(const struct run *run)
{
    return span_round_out((struct span){run->clock->now_ns - LIVE_NS, run->clock->now_ns + LIVE_NS},
                          NS_PER_HOUR);
}

/* A file that has only just come waits one run for the other sources' files of its time. */
static int trim_batches(struct run *run, int64_t excess, struct error *err)
{
    struct expiry expiry = {.arrived_before_ns = run->clock->now_ns - RUN_EVERY_NS,
                            .kept = live_time(run)};
    char size[UNIT_TEXT_SIZE];
    uint64_t freed = 0;

    /* Some of the oldest may have to stay, and then it takes later ones. */
    for (uint64_t wanted = (uint64_t)excess;
         freed < (uint64_t)excess && expiry.kept_from_ns < TIME_MAX; wanted *= 2) {
        expiry.kept_from_ns = upkeep_time_holding(run->archive, wanted - freed);
        if (upkeep_expire(run->archive, &expiry, err) < 0)
            return -1;
        freed += expiry.bytes;
    }
    run->status->batch_bytes_trimmed += freed;
    if (freed)
        log_warning("the folder is over max_size, so the oldest %s of batches are deleted early",
                    bytes_format((double)freed, size));
    return 0;
}

/*
 * What the rollups may take. Batches that wait to be joined, or for a reader, will go soon, and a
 * backlog must not cost the history. Those of the present have room, up to half of the limit.
 */
static int64_t rollup_allowance(const struct run *run)
{
    const int64_t limit = (int64_t)run->status->max_bytes;
    const int64_t others = database_used_bytes(run->archive->index) +
                           (int64_t)archive_bytes_within(run->archive, live_time(run));

    return limit - MIN_OF(others, limit / 2);
}

/* Shortens the minutes' retention, and then the hours', step by step until the rest fits. */
static int trim_rollups(struct run *run, struct database *rollups, struct error *err)
{
    const struct config *config = run->archive->config;
    const int64_t allowed = rollup_allowance(run), before = database_used_bytes(rollups);
    const int64_t deadline_ns = time_monotonic() + TRIM_BUDGET_NS;
    int64_t minutes_ns = config->keep_minutes_ns, hours_ns = config->keep_hours_ns, used = before;
    char size[UNIT_TEXT_SIZE], minutes[TIME_TEXT_SIZE], hours[TIME_TEXT_SIZE];

    if (read_time_in_use(run, err) < 0)
        return -1;
    while (used > allowed && hours_ns > 0 && (used == before || time_monotonic() < deadline_ns)) {
        int64_t *keep_ns = minutes_ns > 0 ? &minutes_ns : &hours_ns;

        *keep_ns = time_floor(*keep_ns - MAX_OF(*keep_ns / SHORTENING_STEPS, 1), NS_PER_SECOND);
        if (keep_up_store(run, minutes_ns, hours_ns, err) < 0)
            return -1;
        used = database_used_bytes(rollups);
    }
    if (used < before) {
        run->status->rollup_bytes_trimmed += (uint64_t)(before - used);
        log_warning("the folder is over max_size, so the oldest %s of rollups are deleted early: "
                    "minutes are kept for %s, and hours for %s",
                    bytes_format((double)(before - used), size),
                    duration_format(minutes_ns, minutes), duration_format(hours_ns, hours));
    }
    return database_check(rollups, err);
}

static int shrink_databases(const struct run *run, struct database *rollups, struct error *err)
{
    if (database_shrink(run->archive->index, err) < 0)
        return -1;
    return rollups ? database_shrink(rollups, err) : 0;
}

/* Space that is only unused goes before any data. Gives 1 if the folder is still too large. */
static int trim(struct run *run, struct database *rollups, struct error *err)
{
    int64_t excess;

    if (shrink_databases(run, rollups, err) < 0)
        return -1;
    if ((excess = measure_excess(run)) <= 0)
        return 0;

    /* Merged files that a reader holds up, and free pages beyond one call's bound, go next time. */
    excess -=
        database_number(run->archive->index, 0, "SELECT sum(size) FROM files WHERE retired", "");
    if (rollups)
        excess -= database_number(rollups, 0,
                                  "SELECT freelist_count * page_size "
                                  "FROM pragma_freelist_count, pragma_page_size",
                                  "");
    if (excess <= 0)
        return 0;

    const uint64_t trimmed = run->status->batch_bytes_trimmed;
    if (trim_batches(run, excess, err) < 0 ||
        (rollups && run->status->batch_bytes_trimmed - trimmed < (uint64_t)excess &&
         trim_rollups(run, rollups, err) < 0) ||
        shrink_databases(run, rollups, err) < 0)
        return -1;
    return measure_excess(run) > 0;
}

static int keep_size(struct run *run, struct error *err)
{
    char *path = archive_path(run->archive, ARCHIVE_ROLLUPS);
    const bool has_rollups = !run->archive->config->store.server_count;
    struct database *rollups = has_rollups ? database_open(path, NULL, true, err) : NULL;
    const int result = has_rollups && !rollups ? -1 : trim(run, rollups, err);
    char size[UNIT_TEXT_SIZE], limit[UNIT_TEXT_SIZE];

    if (result > 0)
        log_warning("the folder holds %s, and max_size is %s: the rest is in use, has yet to be "
                    "joined, or is not the collector's to delete",
                    bytes_format((double)run->status->bytes, size),
                    bytes_format((double)run->status->max_bytes, limit));
    database_close(rollups);
    free(path);
    return result;
}

/* An idle collector writes nothing, and so would not find out. */
static int check_disk(const struct run *run, struct error *err)
{
    struct statvfs disk;

    if (statvfs(run->archive->folder, &disk) < 0)
        return error_set(err, "cannot examine the disk of %s: %m", run->archive->folder);
    run->status->disk_free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (disk.f_blocks && run->status->disk_free_bytes < DISK_FREE_MIN)
        return error_set(err, "the disk of %s is full: free some space, or set a lower max_size",
                         run->archive->folder);
    return 0;
}

/* A run */

static void note(struct retention *retention, int result, const struct error *err)
{
    if (result < 0 && !retention->failing)
        retention->failure = *err;
    retention->failing |= result < 0;
}

/* Each step goes on if another fails: a later one may free the space that it lacked. */
static void run_steps(struct retention *retention, struct run *run)
{
    struct archive *archive = run->archive;
    const struct config *config = archive->config;
    struct error err;

    note(retention, retention_clock_tick(&retention->clock, archive, &err), &err);
    note(retention, expire_batches(run->clock, archive, config, &err), &err);
    note(retention, upkeep_merge(archive, &err), &err);
    note(retention, upkeep_remove_retired(archive, &err), &err);
    note(retention, forget_sources(run, &err), &err);
    note(retention,
         read_time_in_use(run, &err) < 0
             ? -1
             : keep_up_store(run, config->keep_minutes_ns, config->keep_hours_ns, &err),
         &err);

    run->status->max_bytes = config->max_size_bytes;
    if (config->max_size_bytes || time_monotonic() >= retention->next_measure_ns) {
        retention->next_measure_ns = time_monotonic() + MEASURE_EVERY_NS;
        if (measure_excess(run) > 0 && config->max_size_bytes)
            note(retention, keep_size(run, &err), &err);
    }
    note(retention, check_disk(run, &err), &err);
}

int retention_run(struct retention *retention, struct archive *archive, struct store *store,
                  struct folder_status *status, struct error *err)
{
    if (time_monotonic() >= retention->next_run_ns) {
        struct run run = {
            .archive = archive, .store = store, .clock = &retention->clock, .status = status};

        retention->next_run_ns = time_monotonic() + RUN_EVERY_NS;
        retention->failing = false;
        run_steps(retention, &run);
        span_set_release(&run.pending);
        span_set_release(&run.held);
    }
    if (!retention->failing)
        return 0;
    *err = retention->failure;
    return -1;
}

void retention_make_room(struct archive *archive, const struct config *config)
{
    struct retention_clock clock = {0};
    struct folder_status status = {.max_bytes = config->max_size_bytes};
    struct run run = {.archive = archive, .clock = &clock, .status = &status};
    struct error ignored; /* the caller's next write tells whether there is room now */

    retention_clock_tick(&clock, archive, &ignored);
    expire_batches(&clock, archive, config, &ignored);

    const int64_t excess = measure_excess(&run);
    if (config->max_size_bytes && excess > 0)
        trim_batches(&run, excess, &ignored);
    retention_clock_release(&clock);
}

void retention_release(struct retention *retention)
{
    retention_clock_release(&retention->clock);
}
