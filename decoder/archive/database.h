/*
 * SQLite with less ceremony. Statements are prepared once and kept. The first failure sticks, and
 * makes the calls after it do nothing, so a caller checks once, where it commits.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"
#include "common/names.h"
#include "decoder/input/spans.h"

struct database;

/* `upgrades[n]` takes the schema from version n to n + 1. Only a writer creates or upgrades. */
struct schema {
    const char *const *upgrades;
    int version;
};

struct database *database_open(const char *path, const struct schema *schema, bool writes,
                               struct error *err);
void database_close(struct database *db);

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

/* Rolls back instead if anything failed. Either way the database can be used again. */
int database_commit(struct database *db, struct error *err);
void database_rollback(struct database *db);

/* Reports the failure so far, if any, and forgets it. */
int database_check(struct database *db, struct error *err);
