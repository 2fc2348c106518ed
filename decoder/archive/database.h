/*
 * SQLite with less ceremony. Statements are prepared once and kept. The first failure sticks, and
 * makes the calls after it do nothing, so a caller checks once, where it commits. A connection is
 * for one thread; each thread opens its own.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "common/names.h"
#include "decoder/input/spans.h"

#define ARCHIVE_INDEX "index.sqlite"
#define ARCHIVE_ROLLUPS "rollups.sqlite"

enum { DATABASE_BUSY_WAIT_MS = 10000 };

struct database;

/* `upgrades[n]` takes the schema from version n to n + 1. Only a writer creates or upgrades. */
struct schema {
    const char *const *upgrades;
    int version;
    int oldest_readable; /* if not 0, a reader takes versions from this one on as they are */
};

/* Without a schema, the file is taken as it is. */
struct database *database_open(const char *path, const struct schema *schema, bool writes,
                               struct error *err);
void database_close(struct database *db);

/* Reads what the file itself holds, even if its log has more. */
struct database *database_open_without_log(const char *path, struct error *err);

/* For a file that is about to be made: its permissions; and its pages, also for VACUUM INTO. */
void database_create_file(const char *path);
void database_choose_layout(struct database *db);

sqlite3 *database_handle(struct database *db);
bool database_has_table(struct database *db, const char *name);

/* Statements without parameters. They are not kept. */
void database_execute(struct database *db, const char *script);

/*
 * The statement, bound and ready for database_next. Each letter of `types` binds one argument: i an
 * int64_t, t text or NULL, a a pointer to a struct addr, s a struct span as two parameters.
 */
sqlite3_stmt *database_query(struct database *db, const char *sql, const char *types, ...);

/* False after the last row. The same SQL must not be queried again before then. */
bool database_next(struct database *db, sqlite3_stmt *statement);

#define database_run(db, ...) ((void)database_next(db, database_query(db, __VA_ARGS__)))

/* The first column of the first row; `none` if there is none, or it is NULL. */
int64_t database_value(struct database *db, sqlite3_stmt *statement, int64_t none);
#define database_number(db, none, ...) database_value(db, database_query(db, __VA_ARGS__), none)

/* The same for a span in the first two columns; empty if there is none. */
struct span database_first_span(struct database *db, sqlite3_stmt *statement);
#define database_span(db, ...) database_first_span(db, database_query(db, __VA_ARGS__))

/* Two columns from `column` on. */
struct span column_span(sqlite3_stmt *statement, int column);
const char *column_text(sqlite3_stmt *statement, int column);

/* Adds the span in the first two columns of each row. */
void database_collect_spans(struct database *db, sqlite3_stmt *statement, struct span_set *set);

/* A reader's transaction is one snapshot. */
void database_begin(struct database *db);

/*
 * Rolls back instead if anything failed. Either way the database can be used again. Any change
 * advances the file's generation (generation.h).
 */
int database_commit(struct database *db, struct error *err);
void database_rollback(struct database *db);

/* Reports the failure so far, if any, and forgets it. */
int database_check(struct database *db, struct error *err);

/* SQLite's code for the last failure, even after database_check. */
int database_failure_code(const struct database *db);

/* Whether any connection of this process has met damage since the last call. */
bool database_take_damage(void);

/* The generation of this process's last commit to the rollups; 0 before the first. */
int64_t database_rollups_generation(void);

/* For when the files are replaced. */
void database_forget_generations(void);
