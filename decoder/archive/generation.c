#include "decoder/archive/generation.h"

#include <stdlib.h>
#include <unistd.h>

#include "decoder/archive/expiry_record.h"

struct generation generation_read(struct database *db)
{
    struct generation generation = {0};
    sqlite3_stmt *row =
        database_has_table(db, "generation")
            ? database_query(db, "SELECT own, other, checkpointed FROM generation", "")
            : NULL;

    while (row && database_next(db, row))
        generation = (struct generation){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                         sqlite3_column_int64(row, 2)};
    return generation;
}

void generation_raise(struct database *db, int64_t own, int64_t other)
{
    database_execute(db, "CREATE TABLE IF NOT EXISTS generation (own INTEGER NOT NULL,"
                         "  other INTEGER NOT NULL, checkpointed INTEGER NOT NULL);"
                         "INSERT INTO generation SELECT 0, 0, 0"
                         "  WHERE NOT EXISTS (SELECT 1 FROM generation)");
    database_run(db, "UPDATE generation SET own = max(own, ?), other = max(other, ?)", "ii", own,
                 other);
}

/* Closes the database, which may be NULL. */
static bool read_and_close(struct database *db, struct generation *generation)
{
    if (!db)
        return false;
    *generation = generation_read(db);

    const bool read = database_check(db, &(struct error){0}) == 0;
    database_close(db);
    return read;
}

bool generation_has_foreign_log(const char *path)
{
    struct generation with_log, alone;
    struct error ignored; /* damage is found elsewhere */

    return read_and_close(database_open(path, NULL, false, &ignored), &with_log) &&
           read_and_close(database_open_without_log(path, &ignored), &alone) &&
           alone.own < with_log.checkpointed;
}

void generation_read_lost(struct database *rollups, struct span_set *lost)
{
    if (database_has_table(rollups, "lost_time"))
        database_collect_spans(
            rollups, database_query(rollups, "SELECT start_ns, end_ns FROM lost_time", ""), lost);
}

void generation_add_lost(struct database *rollups, const struct span_set *lost)
{
    database_execute(rollups, "CREATE TABLE IF NOT EXISTS lost_time (start_ns INTEGER,"
                              "  end_ns INTEGER, PRIMARY KEY (start_ns, end_ns)) WITHOUT ROWID");
    for (size_t i = 0; i < lost->count; i++)
        database_run(rollups, "INSERT OR IGNORE INTO lost_time VALUES (?, ?)", "s", lost->spans[i]);
}

void generation_add_joined_since(struct archive *archive, int64_t generation, struct span_set *set)
{
    database_collect_spans(archive->index,
                           database_query(archive->index,
                                          "SELECT start_ns, end_ns FROM joins WHERE generation > ?",
                                          "i", generation),
                           set);
}

/* Of rollups that cannot be read, all time is in doubt. */
static struct generation review_rollups(struct archive *archive, bool unattended,
                                        struct span_set *doubted)
{
    const int64_t known = generation_read(archive->index).other;
    char *path = archive_path(archive, ARCHIVE_ROLLUPS);
    struct generation generation = {0};
    struct error ignored; /* the store reports it */
    struct database *rollups = database_open(path, NULL, false, &ignored);

    if (rollups) {
        generation = generation_read(rollups);
        generation_read_lost(rollups, &archive->lost);
        if (database_check(rollups, &ignored) < 0 ||
            (unattended && generation_has_foreign_log(path)))
            span_set_add(doubted, ALL_TIME);
        else if (generation.own < known)
            generation_add_joined_since(archive, generation.own, doubted);
    }
    database_close(rollups);
    free(path);
    return generation;
}

int generation_review(struct archive *archive, bool unattended, struct span_set *stale,
                      struct error *err)
{
    struct span_set doubted = {0};
    struct generation rollups = {0};
    struct expiry_record record = {0};
    char *index = archive_path(archive, ARCHIVE_INDEX);

    /* In this order, a collector at work can only make each file seem newer. */
    if (!archive->config || !archive->config->store.server_count)
        rollups = review_rollups(archive, unattended, &doubted);
    if (unattended)
        expiry_record_read(archive->folder, &record);

    const bool is_old =
        generation_read(archive->index).own < MAX_OF(rollups.other, record.index_generation) ||
        (unattended && generation_has_foreign_log(index));
    archive_split_by_expiry(archive, &doubted, stale, &archive->lost);
    span_set_release(&doubted);
    span_set_release(&record.expired);
    free(index);
    if (database_check(archive->index, err) < 0)
        return -1;
    if (is_old)
        return error_set(err,
                         "%s/" ARCHIVE_INDEX " is older than the rest of the folder: run "
                         "`probe-decode serve` on it once, which makes the index again",
                         archive->folder);
    return 0;
}

void generation_warn_of_loss(const struct archive *archive, struct span range,
                             struct warnings *warnings)
{
    const struct span_set *lost = &archive->lost;
    char length[TIME_TEXT_SIZE], start[TIME_TEXT_SIZE];

    if (span_set_overlap(lost, range))
        warnings_add(
            warnings, WARNING_LOST_ROLLUPS,
            "the rollups of %s of this time, from %s on, may lack traffic: " ARCHIVE_ROLLUPS
            " was damaged, old or removed, and the batches have expired",
            duration_format(span_set_overlap(lost, range), length),
            time_format(
                MAX_OF(lost->spans[span_set_seek(lost, range.start_ns)].start_ns, range.start_ns),
                start));
}
