#include "decoder/archive/upkeep.h"

#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/files.h"
#include "decoder/archive/expiry_record.h"
#include "decoder/archive/merge.h"
#include "decoder/archive/record_ids.h"

int upkeep_merge(struct archive *archive, struct error *err)
{
    database_begin(archive->index);
    return archive_commit_files(archive, merge_small_files(archive, err), err);
}

static void remove_with_empty_folders(const struct archive *archive, const char *relative)
{
    char *path = archive_path(archive, relative);
    const char *top = path + strlen(archive->folder) + sizeof ARCHIVE_BATCHES;

    unlink(path);
    for (char *slash; (slash = strrchr(path, '/')) > top && (*slash = '\0', rmdir(path) == 0);)
        continue;
    free(path);
}

/* A reader that began before a file was retired may still open it. */
int upkeep_remove_retired(struct archive *archive, struct error *err)
{
    const int recorded = expiry_record_write(archive, err);

    if (flock(archive->lock, LOCK_EX | LOCK_NB) < 0)
        return recorded;
    flock(archive->lock, LOCK_UN);

    sqlite3_stmt *row = database_query(archive->index, "SELECT path FROM files WHERE retired", "");
    while (database_next(archive->index, row))
        remove_with_empty_folders(archive, column_text(row, 0));
    database_run(archive->index, "DELETE FROM files WHERE retired", "");
    return database_check(archive->index, err) < 0 ? -1 : recorded;
}

struct due_files {
    struct names *paths;
    struct span_set expired; /* all expired time, with theirs */
};

/*
 * Age counts from arrival, so that a back-fill is not deleted as it lands. A file stays while a
 * younger one shares an hour with it, so that late data meets everything else of its time.
 */
static void find_due_files(struct archive *archive, struct expiry *expiry, struct due_files *due)
{
    struct database *db = archive->index;
    struct span_set wanted = {0};

    archive_read_times(archive, TIME_PENDING, &wanted);
    archive_read_times(archive, TIME_EXPIRED, &due->expired);
    span_set_add(&wanted, expiry->kept);
    span_set_add(&wanted, (struct span){expiry->kept_from_ns, TIME_MAX});
    database_collect_spans(db,
                           database_query(db,
                                          "SELECT start_ns, min(end_ns, start_ns + ?) FROM files "
                                          "WHERE arrived_ns >= ? AND NOT retired ORDER BY start_ns",
                                          "ii", NS_PER_DAY, expiry->arrived_before_ns),
                           &wanted);

    sqlite3_stmt *row = database_query(
        db,
        "SELECT path, start_ns, min(end_ns, start_ns + ?), busy_start_ns, busy_end_ns, size "
        "FROM files WHERE arrived_ns < ? AND NOT retired ORDER BY start_ns",
        "ii", NS_PER_DAY, expiry->arrived_before_ns);
    while (database_next(db, row)) {
        if (span_set_overlap(&wanted, span_round_out(column_span(row, 1), NS_PER_HOUR)))
            continue;
        names_add(due->paths, column_text(row, 0));
        span_set_add(&due->expired, span_round_out(column_span(row, 3), NS_PER_MINUTE));
        expiry->bytes += (uint64_t)sqlite3_column_int64(row, 5);
    }
    span_set_release(&wanted);
}

/* Ends the transaction. */
static int retire(struct archive *archive, const struct due_files *due, struct error *err)
{
    for (name_id id = 1; id < names_count(due->paths); id++)
        archive_retire_file(archive, names_text(due->paths, id));
    archive_write_times(archive, TIME_EXPIRED, &due->expired);
    return database_commit(archive->index, err);
}

/* Readers are kept out until the index knows. After a kill, the next start finds the files gone. */
static int remove_then_retire(struct archive *archive, const struct due_files *due,
                              struct error *err)
{
    if (flock(archive->lock, LOCK_EX | LOCK_NB) < 0)
        return -1;
    for (name_id id = 1; id < names_count(due->paths); id++)
        remove_with_empty_folders(archive, names_text(due->paths, id));
    database_begin(archive->index);

    const int result = retire(archive, due, err);
    flock(archive->lock, LOCK_UN);
    return result;
}

int upkeep_expire(struct archive *archive, struct expiry *expiry, struct error *err)
{
    struct due_files due = {.paths = names_new()};

    expiry->bytes = 0;
    database_begin(archive->index);
    find_due_files(archive, expiry, &due);

    int result = database_check(archive->index, err);
    if (result == 0 && retire(archive, &due, err) < 0) {
        /* A quota, or a log's index that cannot grow, is an I/O error to SQLite. */
        const int code = database_failure_code(archive->index);

        result = code == SQLITE_FULL || code == SQLITE_IOERR
                     ? remove_then_retire(archive, &due, err)
                     : -1;
    }
    database_rollback(archive->index);
    names_free(due.paths);
    span_set_release(&due.expired);
    return result == 0 && expiry->bytes ? upkeep_remove_retired(archive, err) : result;
}

int64_t upkeep_time_holding(struct archive *archive, uint64_t bytes)
{
    const int64_t end_ns = database_number(
        archive->index, TIME_MAX,
        "SELECT min(end_ns) FROM (SELECT end_ns, sum(size) OVER (ORDER BY end_ns) AS total "
        "FROM files WHERE NOT retired) WHERE total >= ?",
        "i", (int64_t)bytes);

    return MIN_OF(time_ceil(end_ns, NS_PER_HOUR), TIME_MAX);
}

int upkeep_forget(struct archive *archive, int64_t before_ns, struct error *err)
{
    static const char *const statements[] = {
        "DELETE FROM runs WHERE arrived_ns < ?",        "DELETE FROM feeds WHERE arrived_ns < ?",
        "DELETE FROM silences WHERE arrived_ns < ?",    "DELETE FROM claims WHERE arrived_ns < ?",
        "DELETE FROM usage_spans WHERE arrived_ns < ?",
    };

    database_begin(archive->index);
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        database_run(archive->index, statements[i], "i", before_ns);
    record_ids_forget(archive);
    return database_commit(archive->index, err);
}

void upkeep_held_time(struct archive *archive, struct span_set *held)
{
    database_collect_spans(
        archive->index,
        database_query(archive->index,
                       "SELECT busy_start_ns, busy_end_ns FROM files WHERE NOT retired ORDER BY 1",
                       ""),
        held);
}
