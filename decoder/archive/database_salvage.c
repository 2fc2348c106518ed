/*
 * Reads each table in the order of its key. At a damaged page it seeks ever further ahead until it
 * can read again, and from there reads backwards to the damage.
 */
#include <stdlib.h>

#include "decoder/archive/database_file.h"
#include "decoder/archive/page_checksums.h"

#define NO_KEY INT64_MIN

enum { MENDS_MAX = 256 }; /* a try that fails takes some 50 ms */

struct table_copy {
    struct database *to;
    sqlite3_stmt *forwards, *backwards, *insert; /* the first two give the key, then the row */
    bool key_is_unique;
    int64_t key_unit_ns; /* 0 unless the key is a time */
};

/* Notes the last key that is a number. False if it met damage. */
static bool copy_rows(const struct table_copy *copy, sqlite3_stmt *rows, int64_t *last)
{
    int code;

    while ((code = sqlite3_step(rows)) == SQLITE_ROW) {
        if (sqlite3_column_type(rows, 0) == SQLITE_INTEGER)
            *last = sqlite3_column_int64(rows, 0);
        for (int i = 1; i < sqlite3_column_count(rows); i++)
            sqlite3_bind_value(copy->insert, i, sqlite3_column_value(rows, i));
        database_next(copy->to, copy->insert);
    }
    sqlite3_reset(rows);
    return code == SQLITE_DONE;
}

/* A key after `last` from which rows can be read, or NO_KEY. */
static int64_t seek_past_damage(const struct table_copy *copy, int64_t last)
{
    int64_t key;

    for (int bit = 0; bit < 63; bit++) {
        if (__builtin_add_overflow(last == NO_KEY ? 0 : last, INT64_C(1) << bit, &key))
            break;
        sqlite3_bind_int64(copy->forwards, 1, key);

        const int code = sqlite3_step(copy->forwards);
        sqlite3_reset(copy->forwards);
        if (code == SQLITE_ROW || code == SQLITE_DONE)
            return key;
    }
    return NO_KEY;
}

/* A row may sum a whole day, or be summed into one. */
static struct span time_between(const struct table_copy *copy, int64_t before, int64_t after)
{
    const int64_t unit_ns = copy->key_unit_ns;

    if (!unit_ns)
        return ALL_TIME;

    const int64_t latest = TIME_MAX / unit_ns - 1;
    const struct span span = {MIN_OF(MAX_OF(before, 0), latest) * unit_ns,
                              (after < 0 || after > latest ? latest : after) * unit_ns + 1};
    return span_round_out(span, NS_PER_DAY);
}

static void copy_around_damage(const struct table_copy *copy, struct span_set *lost)
{
    static const char highest[] =
        "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff";
    int64_t from = NO_KEY, last = NO_KEY;

    do {
        sqlite3_bind_int64(copy->forwards, 1, from);
        if (copy_rows(copy, copy->forwards, &last))
            return;
        from = seek_past_damage(copy, MAX_OF(last, from));

        int64_t after = from;
        sqlite3_bind_int64(copy->backwards, 1, last + copy->key_is_unique);
        if (from == NO_KEY)
            sqlite3_bind_blob(copy->backwards, 2, highest, sizeof highest, SQLITE_STATIC);
        else
            sqlite3_bind_int64(copy->backwards, 2, from);
        copy_rows(copy, copy->backwards, &after);
        span_set_add(lost, time_between(copy, last, after));
    } while (from != NO_KEY);
}

/* Takes the SQL over. NULL if it cannot be prepared. */
static sqlite3_stmt *prepare(struct database *db, char *sql)
{
    sqlite3_stmt *statement = NULL;

    sqlite3_prepare_v2(database_handle(db), sql, -1, &statement, NULL);
    sqlite3_free(sql);
    return statement;
}

static void copy_table(struct database *from, struct database *to, const char *table,
                       struct span_set *lost)
{
    sqlite3_stmt *shape =
        database_query(to,
                       "SELECT group_concat(printf('\"%w\"', name)), group_concat('?'), "
                       "coalesce(max(iif(pk = 1, name, NULL)), '') FROM pragma_table_info(?)",
                       "t", table);

    if (!database_next(to, shape))
        return;

    sqlite3_stmt *by_rowid = prepare(to, sqlite3_mprintf("SELECT rowid FROM \"%w\"", table));
    const char *columns = column_text(shape, 0), *first_key = column_text(shape, 2);
    const char *key = by_rowid && strcmp(first_key, "time") != 0 ? "rowid" : first_key;
    char *insert = sqlite3_mprintf("INSERT OR IGNORE INTO \"%w\" (%s) VALUES (%s)", table, columns,
                                   column_text(shape, 1));
    char *rows = sqlite3_mprintf("SELECT \"%w\", %s FROM \"%w\" WHERE \"%w\" >= ?1", key, columns,
                                 table, key);
    const struct table_copy copy = {
        .to = to,
        .forwards = prepare(from, sqlite3_mprintf("%s ORDER BY 1", rows)),
        .backwards =
            prepare(from, sqlite3_mprintf("%s AND \"%w\" < ?2 ORDER BY 1 DESC", rows, key)),
        .insert = database_query(to, insert, ""),
        .key_is_unique = by_rowid,
        .key_unit_ns = !strcmp(key, "time") ? NS_PER_SECOND : !strcmp(key, "time_ns"),
    };

    if (copy.forwards && copy.backwards && copy.insert)
        copy_around_damage(&copy, lost);
    else
        span_set_add(lost, ALL_TIME);
    sqlite3_finalize(copy.forwards);
    sqlite3_finalize(copy.backwards);
    sqlite3_finalize(by_rowid);
    sqlite3_free(insert);
    sqlite3_free(rows);
    sqlite3_reset(shape);
}

/* The tables, or all the rest. False if the schema is too damaged to make them from. */
static bool copy_schema(struct database *from, struct database *to, bool tables)
{
    sqlite3_stmt *row = database_query(from,
                                       "SELECT sql FROM sqlite_master WHERE (type = 'table') = ? "
                                       "AND sql NOT NULL AND name NOT GLOB 'sqlite_*'",
                                       "i", (int64_t)tables);
    bool understood = true;

    while (database_next(from, row)) {
        sqlite3_stmt *create = prepare(to, sqlite3_mprintf("%s", column_text(row, 0)));

        understood &= create != NULL;
        if (create)
            database_next(to, create);
        sqlite3_finalize(create);
    }
    return database_check(from, &(struct error){0}) == 0 && understood;
}

/* Nothing is saved if the schema is damaged: a wrong one may well parse, and then fail for good. */
static bool copy_everything(struct database *from, struct database *to, struct span_set *lost)
{
    page_checksums_state(database_handle(from))->mends_left = MENDS_MAX;
    database_execute(from, "PRAGMA writable_schema = ON"); /* accepts a file that was cut short */

    char *set_version =
        memory_printf("PRAGMA user_version = %lld",
                      (long long)database_number(from, 0, "PRAGMA user_version", ""));
    database_execute(to, set_version);
    free(set_version);
    if (!copy_schema(from, to, true))
        return false;

    sqlite3_stmt *table = database_query(
        to, "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'", "");
    while (database_next(to, table))
        copy_table(from, to, column_text(table, 0), lost);
    return copy_schema(from, to, false);
}

/* Without a page that fails its checksum, nothing tells the wrong rows from the right ones. */
static bool has_located_damage(const char *path)
{
    return !database_verify_part(path, &(int64_t){0}, INT64_MAX);
}

int database_salvage(const char *from, const char *to, struct span_set *lost, struct error *err)
{
    database_remove(to);

    struct database *source = database_open(from, NULL, false, err);
    struct database *target = source ? database_open(to, NULL, true, err) : NULL;
    int result = -1;

    if (target) {
        /* Through the log, the copy would take twice its size. */
        database_execute(target, "PRAGMA journal_mode = DELETE");
        database_begin(target);

        const bool copied = copy_everything(source, target, lost);
        if (!copied || !has_located_damage(from))
            span_set_add(lost, ALL_TIME);

        /* database_commit would advance the generation, and so make old rows pass for newer. */
        if (copied)
            database_execute(target, "COMMIT");
        result = database_check(target, err);
        database_rollback(target);
    }
    database_close(source);
    database_close(target);
    if (result < 0)
        database_remove(to);
    return result;
}
