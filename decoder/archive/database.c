#include "decoder/archive/database.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/addr.h"
#include "common/files.h"
#include "decoder/archive/page_checksums.h"

enum { CHECKPOINT_PAGES = 1000 }; /* SQLite's default */

/* What the connections of all threads share. A process writes to one data folder at most. */
static struct progress {
    _Atomic int64_t committed, checkpointed; /* generations */
} index_progress, rollups_progress;
static atomic_bool damage_met;

struct database {
    sqlite3 *handle;
    char *path;
    bool writes;
    bool failed;
    int failure_code;
    struct error failure;

    struct progress *own, *other;
    int64_t generation; /* the latest that this connection knows */
    int changes_at_begin;

    struct names *texts;       /* of the statements */
    sqlite3_stmt **statements; /* by their text's id */
    size_t statement_capacity;
};

static bool is_damage(int code)
{
    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
}

static bool succeeded(struct database *db, int code)
{
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE && !db->failed) {
        db->failed = true;
        db->failure_code = code;
        if (is_damage(code)) {
            damage_met = true;
            error_format(&db->failure, "%s is damaged; the folder's collector repairs it",
                         db->path);
        } else {
            error_format(&db->failure, "%s: %s", db->path, sqlite3_errmsg(db->handle));
        }
    }
    return !db->failed;
}

void database_execute(struct database *db, const char *script)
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
    if (found == schema->version ||
        (!db->writes && schema->oldest_readable && found >= schema->oldest_readable))
        return 0;
    if (!db->writes)
        return error_set(
            err,
            "%s is of an older format or unfinished: run `probe-decode serve` on its folder once",
            db->path);

    char *set_version = memory_printf("PRAGMA user_version = %d", schema->version);
    database_begin(db);
    for (int64_t step = found; step < schema->version; step++)
        database_execute(db, schema->upgrades[step]);
    database_execute(db, set_version);
    free(set_version);
    return database_commit(db, err);
}

static void raise_to(_Atomic int64_t *shared, int64_t value)
{
    for (int64_t seen = *shared;
         seen < value && !atomic_compare_exchange_weak(shared, &seen, value);)
        continue;
}

static void checkpoint(struct database *db)
{
    int logged = 0, moved = 0;
    const int code =
        sqlite3_wal_checkpoint_v2(db->handle, "main", SQLITE_CHECKPOINT_PASSIVE, &logged, &moved);

    if (is_damage(code))
        damage_met = true;
    if (code == SQLITE_OK && logged == moved)
        raise_to(&db->own->checkpointed, db->generation);
}

static int on_logged(void *db, sqlite3 *handle, const char *name, int pages)
{
    (void)handle, (void)name;
    if (pages >= CHECKPOINT_PAGES)
        checkpoint(db);
    return SQLITE_OK;
}

/* SQLite would make it readable by all. Closing an existing one here would drop its locks. */
void database_create_file(const char *path)
{
    const int created = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);

    if (created >= 0)
        close(created);
}

void database_choose_layout(struct database *db)
{
    _Static_assert(PAGE_BYTES == 4096, "the pragma below says so");
    database_execute(db, "PRAGMA page_size = 4096");
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_RESERVE_BYTES,
                         &(int){PAGE_TRAILER_BYTES});
    if (!database_number(db, 0, "PRAGMA auto_vacuum", ""))
        database_execute(db, "PRAGMA auto_vacuum = INCREMENTAL");
}

static void prepare_to_write(struct database *db)
{
    /* A reader who may not write in the folder needs the log's files to be there. */
    sqlite3_file_control(db->handle, NULL, SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    if (!database_number(db, 0, "PRAGMA page_count", ""))
        database_choose_layout(db);

    /* Without secure_delete, a free page may never be written, and so have no checksum. */
    database_execute(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                         "PRAGMA cache_size = -32768; PRAGMA journal_size_limit = 67108864;"
                         "PRAGMA secure_delete = ON");
    sqlite3_wal_hook(db->handle, on_logged, db);
    if (database_has_table(db, "generation")) {
        db->generation = database_number(db, 0, "SELECT own FROM generation", "");
        checkpoint(db);
    }
}

static struct database *connect_to(const char *path, const char *address, int flags)
{
    struct database *db = memory_alloc(1, sizeof *db);
    const bool is_index = strstr(basename(path), ARCHIVE_INDEX);

    *db = (struct database){.path = memory_strdup(path),
                            .writes = flags & SQLITE_OPEN_READWRITE,
                            .own = is_index ? &index_progress : &rollups_progress,
                            .other = is_index ? &rollups_progress : &index_progress,
                            .texts = names_new()};
    succeeded(db, sqlite3_open_v2(address, &db->handle, flags | SQLITE_OPEN_NOMUTEX,
                                  page_checksums_vfs()));
    sqlite3_busy_timeout(db->handle, DATABASE_BUSY_WAIT_MS);
    return db;
}

static struct database *finish_opening(struct database *db, const struct schema *schema,
                                       struct error *err)
{
    if ((schema ? upgrade(db, schema, err) : database_check(db, err)) == 0)
        return db;
    database_close(db);
    return NULL;
}

struct database *database_open(const char *path, const struct schema *schema, bool writes,
                               struct error *err)
{
    if (writes)
        database_create_file(path);

    struct database *db =
        connect_to(path, path, writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    if (writes && !db->failed)
        prepare_to_write(db);
    return finish_opening(db, schema, err);
}

struct database *database_open_without_log(const char *path, struct error *err)
{
    char *uri;
    size_t size;
    FILE *out = memory_stream(&uri, &size);

    fputs("file:", out);
    for (const char *at = path; *at; at++)
        fprintf(out, "%%%02x", (unsigned char)*at);
    fputs("?immutable=1", out);
    fclose(out);

    struct database *db = connect_to(path, uri, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI);
    free(uri);
    return finish_opening(db, NULL, err);
}

sqlite3 *database_handle(struct database *db)
{
    return db->handle;
}

bool database_has_table(struct database *db, const char *name)
{
    return database_number(db, 0, "SELECT 1 FROM sqlite_master WHERE name = ?", "t", name);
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
    database_execute(db, db->writes ? "BEGIN IMMEDIATE" : "BEGIN");
    db->changes_at_begin = sqlite3_total_changes(db->handle);
}

void database_rollback(struct database *db)
{
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    db->failed = false;
}

int database_commit(struct database *db, struct error *err)
{
    const int64_t before = db->generation;

    if (sqlite3_total_changes(db->handle) != db->changes_at_begin &&
        database_has_table(db, "generation"))
        db->generation =
            database_number(db, 0,
                            "UPDATE generation SET own = own + 1, other = max(other, ?),"
                            "  checkpointed = max(checkpointed, ?) RETURNING own",
                            "ii", (int64_t)db->other->committed, (int64_t)db->own->checkpointed);
    database_execute(db, "COMMIT");

    const int result = database_check(db, err);
    if (result < 0)
        db->generation = before;
    else
        raise_to(&db->own->committed, db->generation);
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

int database_failure_code(const struct database *db)
{
    return db->failure_code;
}

bool database_take_damage(void)
{
    return atomic_exchange(&damage_met, false);
}

int64_t database_rollups_generation(void)
{
    return rollups_progress.committed;
}

void database_forget_generations(void)
{
    index_progress.committed = index_progress.checkpointed = 0;
    rollups_progress.committed = rollups_progress.checkpointed = 0;
}
