#include "decoder/collector/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/files.h"
#include "common/log.h"
#include "decoder/archive/backup.h"
#include "decoder/archive/database_file.h"
#include "decoder/archive/expiry_record.h"
#include "decoder/archive/generation.h"

#define SEARCH_STEP_NS (5 * NS_PER_SECOND)
#define SEARCH_REST_NS NS_PER_DAY
#define READER_WAIT_NS (10 * NS_PER_SECOND)

enum { START_BYTES_MAX = 64 << 20, SEARCH_STEP_BYTES = 16 << 20 };

struct recovery {
    struct archive *archive;
    const char *folder;
    int64_t bytes_max; /* to verify of each file */
    struct folder_status *status;
    struct span_set unjoined; /* its files vanished while it waited to be joined */
};

struct database_paths {
    const char *name;
    char *path, *replacement;
};

static struct database_paths paths_of(const char *folder, const char *name)
{
    return (struct database_paths){name, memory_printf("%s/%s", folder, name),
                                   memory_printf("%s/.%s.new", folder, name)};
}

static void release_paths(struct database_paths *paths)
{
    database_remove(paths->replacement);
    free(paths->path);
    free(paths->replacement);
}

/* Files */

/* One that stays longer keeps the old file, which does it no harm. Close the result. */
static int wait_for_readers(const char *folder)
{
    char *batches = memory_printf("%s/" ARCHIVE_BATCHES, folder);
    const int lock = open(batches, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int64_t deadline_ns = time_monotonic() + READER_WAIT_NS;

    while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0 && time_monotonic() < deadline_ns)
        usleep(1000);
    free(batches);
    return lock;
}

static int replace(const struct recovery *recovery, const struct database_paths *paths,
                   bool damaged, struct error *err)
{
    char *rejected = memory_printf("%s/" ARCHIVE_REJECTED, recovery->folder);
    char *aside = memory_printf("%s/%s-%08x", rejected, paths->name, arc4random());
    const int lock = wait_for_readers(recovery->folder);
    int result = damaged ? folder_make(rejected, err) : 0;

    if (result == 0)
        result = database_replace(paths->path, paths->replacement, damaged ? aside : NULL, err);
    if (result == 0 && damaged) {
        log_error("%s was damaged, and is set aside as %s", paths->path, aside);
        recovery->status->databases_repaired++;
    }
    if (lock >= 0)
        close(lock);
    free(aside);
    free(rejected);
    return result;
}

/* A file from before there were checksums gets them now. Without the room, it works on as it is. */
static int examine(const struct recovery *recovery, const struct database_paths *paths,
                   struct error *err)
{
    database_roll_back_journal(paths->path);
    if (generation_has_foreign_log(paths->path)) {
        log_error("%s-wal belongs to a later file than the one beside it, and is removed",
                  paths->path);
        database_remove_logs(paths->path);
    }

    const int condition = database_examine(paths->path, recovery->bytes_max, err);
    if (condition == DATABASE_ABSENT)
        database_remove(paths->path);
    if (condition != DATABASE_WITHOUT_CHECKSUMS)
        return condition;
    log_info("adding checksums to %s, which takes one copy of it", paths->path);
    if (database_copy(paths->path, paths->replacement, err) < 0 ||
        replace(recovery, paths, false, err) < 0)
        log_error("%s stays without checksums until the next start: %s", paths->path, err->message);
    return DATABASE_SOUND;
}

static struct generation generation_of(const char *path)
{
    struct database *db = database_open(path, NULL, false, &(struct error){0});
    const struct generation generation = db ? generation_read(db) : (struct generation){0};

    database_close(db);
    return generation;
}

/* The index */

/* An index that lacks any row is of no use. */
static int repair_index(const struct recovery *recovery, struct error *err)
{
    struct database_paths paths = paths_of(recovery->folder, ARCHIVE_INDEX);
    struct span_set lost = {0};
    int result = examine(recovery, &paths, err);

    if (result == DATABASE_DAMAGED) {
        result = database_salvage(paths.path, paths.replacement, &lost, err);
        if (lost.count)
            database_remove(paths.replacement);
        if (result == 0)
            result = replace(recovery, &paths, true, err);
    }
    span_set_release(&lost);
    release_paths(&paths);
    return result < 0 ? -1 : 0;
}

/* Its list of files is wrong both ways: it lacks new ones, and has those since merged or expired.
 */
static void empty_index(struct archive *archive, struct expiry_record *record)
{
    struct span_set expired = {0};

    database_execute(archive->index, "DELETE FROM files; DELETE FROM runs; DELETE FROM clock");
    archive_read_times(archive, TIME_EXPIRED, &expired);
    span_set_remove_all(&record->expired, &expired);

    /* Nobody knows when the time that expired meanwhile was joined, so take the latest moment. */
    for (size_t i = 0; i < record->expired.count; i++) {
        archive_note_join(archive, record->expired.spans[i], record->rollups_generation);
        span_set_add(&expired, record->expired.spans[i]);
    }
    archive_write_times(archive, TIME_EXPIRED, &expired);
    span_set_release(&expired);
}

static int review_index(const struct recovery *recovery, struct error *err)
{
    struct archive *archive = recovery->archive;
    char *rollups = archive_path(archive, ARCHIVE_ROLLUPS);
    struct expiry_record record;

    expiry_record_read(recovery->folder, &record);

    const int64_t known = MAX_OF(generation_of(rollups).other, record.index_generation);
    const int64_t own = generation_read(archive->index).own;
    database_begin(archive->index);
    if (own < known) {
        log_error("%s/" ARCHIVE_INDEX " is %s, and is made again from the batch files",
                  archive->folder, own ? "older than the rest of the folder" : "new");
        recovery->status->databases_repaired += own > 0;
        empty_index(archive, &record);
    }
    if (own < known || !own)
        generation_raise(archive->index, known, record.rollups_generation);
    span_set_release(&record.expired);
    free(rollups);
    return database_commit(archive->index, err);
}

/* What was joined from them stays in the rollups, as if they had expired. */
static int retire_missing_files(struct recovery *recovery, struct error *err)
{
    struct archive *archive = recovery->archive;
    struct span_set expired = {0}, pending = {0};

    database_begin(archive->index);
    archive_read_times(archive, TIME_EXPIRED, &expired);
    archive_read_times(archive, TIME_PENDING, &pending);

    sqlite3_stmt *row = database_query(
        archive->index, "SELECT path, busy_start_ns, busy_end_ns FROM files WHERE NOT retired", "");
    while (database_next(archive->index, row)) {
        const struct span busy = span_round_out(column_span(row, 1), NS_PER_MINUTE);
        char *path = archive_path(archive, column_text(row, 0));

        if (access(path, F_OK) < 0 && errno == ENOENT) {
            log_warning("%s is gone; its time is kept only in the rollups", path);
            span_set_add(&expired, busy);
            span_set_add_common(&recovery->unjoined, &pending, busy);
            archive_retire_file(archive, column_text(row, 0));
        }
        free(path);
    }
    archive_write_times(archive, TIME_EXPIRED, &expired);
    span_set_release(&expired);
    span_set_release(&pending);
    return database_commit(archive->index, err);
}

/* The rollups */

static int make_pending(struct archive *archive, const struct span_set *doubted,
                        struct span_set *lost, struct error *err)
{
    struct span_set pending = {0};

    database_begin(archive->index);
    archive_read_times(archive, TIME_PENDING, &pending);
    archive_split_by_expiry(archive, doubted, &pending, lost);
    archive_write_times(archive, TIME_PENDING, &pending);
    span_set_release(&pending);
    return database_commit(archive->index, err);
}

static void log_loss(const struct span_set *lost)
{
    char length[TIME_TEXT_SIZE], start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE];

    log_error("the rollups of %s between %s and %s may lack traffic, and their batches are gone: "
              "answers will say so, unless you restore a backup",
              duration_format(span_set_overlap(lost, ALL_TIME), length),
              time_format(span_set_hull(lost).start_ns, start),
              time_format(span_set_hull(lost).end_ns, end));
}

/*
 * Has the doubted time, and any that the file is too old for, joined again or noted as lost. Only
 * then does the file get the present generation.
 */
static int review_rollups(struct recovery *recovery, const char *path, struct span_set *doubted,
                          struct error *err)
{
    struct archive *archive = recovery->archive;
    struct database *rollups = database_open(path, NULL, true, err);
    struct span_set *lost = &recovery->unjoined;

    if (!rollups)
        return -1;

    const int64_t known = generation_read(archive->index).other, own = generation_read(rollups).own;
    if (!database_number(rollups, 0, "PRAGMA user_version", "")) {
        if (known && !doubted->count)
            log_error("%s/" ARCHIVE_ROLLUPS " is new or empty: all batches are joined again",
                      archive->folder);
        span_set_add(doubted, ALL_TIME);
    } else if (own < known) {
        log_error("%s/" ARCHIVE_ROLLUPS " is older than the index: what it lacks is joined again",
                  archive->folder);
        recovery->status->databases_repaired += !doubted->count;
        generation_add_joined_since(archive, own, doubted);
    }

    int result = database_check(rollups, err) < 0 ? -1 : make_pending(archive, doubted, lost, err);
    if (result == 0 && (own < known || !own || lost->count)) {
        database_begin(rollups);
        generation_add_lost(rollups, lost);
        generation_raise(rollups, known, 0);
        result = database_commit(rollups, err);
    }
    if (result == 0 && lost->count)
        log_loss(lost);
    generation_read_lost(rollups, lost);
    recovery->status->lost_ns = span_set_overlap(lost, ALL_TIME);
    database_close(rollups);
    return result;
}

static bool has_expired_time(struct archive *archive)
{
    struct span_set expired = {0};

    archive_read_times(archive, TIME_EXPIRED, &expired);

    const bool any = expired.count;
    span_set_release(&expired);
    return any;
}

static int salvage_rollups(struct recovery *recovery, const struct database_paths *paths,
                           struct span_set *doubted, struct error *err)
{
    if (database_salvage(paths->path, paths->replacement, doubted, err) < 0)
        return -1;

    /* If all must be joined again, and can be, no doubtful row need stay. */
    if (span_set_overlap(doubted, ALL_TIME) == TIME_MAX && !has_expired_time(recovery->archive))
        database_remove(paths->replacement);
    if (review_rollups(recovery, paths->replacement, doubted, err) < 0 ||
        replace(recovery, paths, true, err) < 0)
        return -1;
    log_info(doubted->count ? "the time of the rows that could not be read is joined again"
                            : "every row of it was saved");
    if (span_set_overlap(doubted, ALL_TIME) == TIME_MAX && recovery->status->lost_ns)
        log_info("if the cause is that another program wrote to it, copy the old file with "
                 "sqlite3's VACUUM INTO, stop the collector, and put the copy in its place");
    return 0;
}

static int repair_rollups(struct recovery *recovery, struct error *err)
{
    struct database_paths paths = paths_of(recovery->folder, ARCHIVE_ROLLUPS);
    struct span_set doubted = {0};
    int result = examine(recovery, &paths, err);

    if (result == DATABASE_DAMAGED)
        result = salvage_rollups(recovery, &paths, &doubted, err);
    else if (result >= 0)
        result = review_rollups(recovery, paths.path, &doubted, err);
    span_set_release(&doubted);
    release_paths(&paths);
    return result;
}

int recovery_open_archive(struct archive *archive, const char *folder, const struct config *config,
                          bool thorough, struct folder_status *status, struct error *err)
{
    struct recovery recovery = {.archive = archive,
                                .folder = folder,
                                .bytes_max = thorough ? INT64_MAX : START_BYTES_MAX,
                                .status = status};

    database_forget_generations();

    const bool done =
        backup_check_finished(folder, err) == 0 && repair_index(&recovery, err) == 0 &&
        archive_open(archive, folder, config, true, err) == 0 &&
        review_index(&recovery, err) == 0 && retire_missing_files(&recovery, err) == 0 &&
        (config->store.server_count || repair_rollups(&recovery, err) == 0);
    span_set_release(&recovery.unjoined);
    if (!done) {
        archive_close(archive);
        return -1;
    }
    database_take_damage(); /* it has been dealt with */
    return 0;
}

bool recovery_is_needed(struct damage_search *search, const char *folder)
{
    static const char *const names[] = {ARCHIVE_INDEX, ARCHIVE_ROLLUPS};

    if (database_take_damage())
        return true;
    if (time_monotonic() < search->next_ns)
        return false;

    char *path = memory_printf("%s/%s", folder, names[search->file]);
    const bool sound = database_verify_part(path, &search->page, SEARCH_STEP_BYTES);
    free(path);
    if (!search->page)
        search->file = (search->file + 1) % COUNT_OF(names);
    search->next_ns =
        time_monotonic() + (search->page || search->file ? SEARCH_STEP_NS : SEARCH_REST_NS);
    return !sound;
}
