#include "decoder/archive/generation.h"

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
