#include "decoder/collector/audit.h"

#include <stdlib.h>
#include <unistd.h>

#include "decoder/store/sqlite/sqlite_store.h"

enum { BUSY_WAIT_MS = 10000 };

/* True if it is sound or absent. */
static bool audit_database(const char *folder, const char *name, audit_visitor *report,
                           void *context)
{
    char *path = memory_printf("%s/%s", folder, name), *problem = NULL;
    sqlite3_stmt *row = NULL;
    sqlite3 *db = NULL;

    if (access(path, F_OK) == 0) {
        const bool answered =
            sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK &&
            sqlite3_busy_timeout(db, BUSY_WAIT_MS) == SQLITE_OK &&
            sqlite3_prepare_v2(db, "PRAGMA quick_check(1)", -1, &row, NULL) == SQLITE_OK &&
            sqlite3_step(row) == SQLITE_ROW;

        if (answered
                ? strcmp(column_text(row, 0), "ok") != 0
                : sqlite3_errcode(db) == SQLITE_CORRUPT || sqlite3_errcode(db) == SQLITE_NOTADB)
            problem = memory_strdup("the database is corrupt; stop the collector and remove it, "
                                    "and it is made again from the batches");
        else if (!answered)
            problem = memory_printf("cannot be read: %s", sqlite3_errmsg(db));
    }

    const bool sound = !problem;
    if (problem)
        report(context, path, problem);
    sqlite3_finalize(row);
    sqlite3_close(db);
    free(problem);
    free(path);
    return sound;
}

static int audit_listed_files(struct archive *archive, audit_visitor *report, void *context,
                              struct error *err)
{
    sqlite3_stmt *row =
        database_query(archive->index, "SELECT path FROM files WHERE NOT retired", "");

    while (database_next(archive->index, row)) {
        char *path = archive_path(archive, column_text(row, 0));

        if (access(path, F_OK) < 0)
            report(context, path, "the index lists it, but it is not there");
        free(path);
    }
    return database_check(archive->index, err);
}

void audit_data_folder(struct archive *archive, const char *folder, audit_visitor *report,
                       void *context)
{
    struct error err;

    *archive = (struct archive){0};
    audit_database(folder, SQLITE_STORE_FILE, report, context);
    if (audit_database(folder, ARCHIVE_INDEX, report, context) &&
        (archive_open(archive, folder, NULL, false, &err) < 0 ||
         audit_listed_files(archive, report, context, &err) < 0))
        report(context, folder, err.message);
}

bool audit_is_bookkeeping(const char *path)
{
    /* SQLite's logs have their database's name and a suffix. */
    static const char *const starts[] = {ARCHIVE_INDEX, SQLITE_STORE_FILE, ARCHIVE_CONFIG};
    const char *name = basename(path);

    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (!strncmp(name, starts[i], strlen(starts[i])))
            return true;
    return false;
}
