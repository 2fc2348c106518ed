#include "decoder/archive/database.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/files.h"

enum { BUSY_WAIT_MS = 10000 };

struct database {
    sqlite3 *handle;
    char *path;
    bool writes;
    bool failed;
    struct error failure;

    struct names *texts;       /* of the statements */
    sqlite3_stmt **statements; /* by their text's id */
    size_t statement_capacity;
};

static bool succeeded(struct database *db, int code)
{
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE && !db->failed) {
        db->failed = true;
        error_format(&db->failure, "%s: %s", db->path, sqlite3_errmsg(db->handle));
    }
    return !db->failed;
}

static void execute(struct database *db, const char *script)
{
    if (!db->failed)
        succeeded(db, sqlite3_exec(db->handle, script, NULL, NULL, NULL));
}

static int upgrade(struct database *db, const struct schema *schema, struct error *err)
{
    const int64_t found = database_number(db, 0, "PRAGMA user_version", "");

    if (database_check(db, err) < 0)
        return -1;
    if (found > schema->version || found < 0)
        return error_set(
            err, "%s has format version %lld, and this program knows only up to %d: upgrade it",
            db->path, (long long)found, schema->version);
    if (found == schema->version)
        return 0;
    if (!db->writes)
        return error_set(
            err,
            "%s is of an older format or unfinished: run `probe-decode serve` on its folder once",
            db->path);

    char *set_version = memory_printf("PRAGMA user_version = %d", schema->version);
    database_begin(db);
    for (int64_t step = found; step < schema->version; step++)
        execute(db, schema->upgrades[step]);
    execute(db, set_version);
    free(set_version);
    return database_commit(db, err);
}

struct database *database_open(const char *path, const struct schema *schema, bool writes,
                               struct error *err)
{
    struct database *db = memory_alloc(1, sizeof *db);
    int keep_log = 1;

    *db = (struct database){.path = memory_strdup(path), .writes = writes, .texts = names_new()};

    /* SQLite would make it readable by all. Closing an existing one here would drop its locks. */
    const int created =
        writes ? open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE) : -1;
    if (created >= 0)
        close(created);

    succeeded(db, sqlite3_open_v2(path, &db->handle,
                                  SQLITE_OPEN_NOMUTEX |
                                      (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY),
                                  NULL));
    sqlite3_busy_timeout(db->handle, BUSY_WAIT_MS);
    if (writes && !db->failed) {
        /* A reader who may not write in the folder needs the log's files to be there. */
        sqlite3_file_control(db->handle, NULL, SQLITE_FCNTL_PERSIST_WAL, &keep_log);
        execute(db,
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32768;"
                "PRAGMA journal_size_limit = 67108864");
    }
    if (upgrade(db, schema, err) == 0)
        return db;
    database_close(db);
    return NULL;
}

void database_close(struct database *db)
{
    if (!db)
        return;
    for (size_t id = 1; id < names_count(db->texts); id++)
        sqlite3_finalize(db->statements[id]);
    sqlite3_close(db->handle);
    names_free(db->texts);
    free(db->statements);
    free(db->path);
    free(db);
}

static sqlite3_stmt *prepare(struct database *db, const char *sql)
{
    const size_t known = names_count(db->texts);
    const name_id id = names_add(db->texts, sql);

    if (id >= known) {
        db->statements =
            memory_reserve(db->statements, &db->statement_capacity, id + 1, sizeof(void *));
        db->statements[id] = NULL;
    }
    if (!db->statements[id])
        succeeded(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                         &db->statements[id], NULL));
    sqlite3_reset(db->statements[id]);
    return db->statements[id];
}

sqlite3_stmt *database_query(struct database *db, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement = db->failed ? NULL : prepare(db, sql);
    int at = 1;
    va_list args;

    va_start(args, types);
    for (; statement && *types; types++) {
        if (*types == 'i') {
            succeeded(db, sqlite3_bind_int64(statement, at++, va_arg(args, int64_t)));
        } else if (*types == 't') {
            succeeded(db, sqlite3_bind_text(statement, at++, va_arg(args, const char *), -1,
                                            SQLITE_TRANSIENT));
        } else if (*types == 'a') {
            succeeded(db, sqlite3_bind_blob(statement, at++, va_arg(args, const struct addr *),
                                            sizeof(struct addr), SQLITE_TRANSIENT));
        } else {
            const struct span span = va_arg(args, struct span);

            succeeded(db, sqlite3_bind_int64(statement, at++, span.start_ns));
            succeeded(db, sqlite3_bind_int64(statement, at++, span.end_ns));
        }
    }
    va_end(args);
    return statement;
}

bool database_next(struct database *db, sqlite3_stmt *statement)
{
    const int code = db->failed ? SQLITE_DONE : sqlite3_step(statement);

    if (code == SQLITE_ROW)
        return true;
    succeeded(db, code);
    sqlite3_reset(statement);
    return false;
}

int64_t database_value(struct database *db, sqlite3_stmt *statement, int64_t none)
{
    const bool found =
        database_next(db, statement) && sqlite3_column_type(statement, 0) != SQLITE_NULL;
    const int64_t value = found ? sqlite3_column_int64(statement, 0) : none;

    sqlite3_reset(statement);
    return value;
}

struct span database_first_span(struct database *db, sqlite3_stmt *statement)
{
    const struct span span =
        database_next(db, statement) ? column_span(statement, 0) : (struct span){0};

    sqlite3_reset(statement);
    return span;
}

struct span column_span(sqlite3_stmt *statement, int column)
{
    return (struct span){sqlite3_column_int64(statement, column),
                         sqlite3_column_int64(statement, column + 1)};
}

const char *column_text(sqlite3_stmt *statement, int column)
{
    return (const char *)sqlite3_column_text(statement, column);
}

void database_collect_spans(struct database *db, sqlite3_stmt *statement, struct span_set *set)
{
    while (database_next(db, statement))
        span_set_add(set, column_span(statement, 0));
}

void database_begin(struct database *db)
{
    execute(db, db->writes ? "BEGIN IMMEDIATE" : "BEGIN");
}

void database_rollback(struct database *db)
{
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    db->failed = false;
}

int database_commit(struct database *db, struct error *err)
{
    execute(db, "COMMIT");

    const int result = database_check(db, err);
    database_rollback(db);

    /* The cache serves one transaction. Kept, it would fill with pages that are never read again.
     */
    sqlite3_db_release_memory(db->handle);
    return result;
}

int database_check(struct database *db, struct error *err)
{
    if (!db->failed)
        return 0;
    *err = db->failure;
    db->failed = false;
    return -1;
}
