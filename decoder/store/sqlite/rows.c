/*
 * Tiers that views show, and so have a record for each row. SQL only finds the rows: filtering and
 * grouping are the question's own code.
 */
#include "decoder/store/sqlite/internal.h"

/* Writing */

static void bind_value(sqlite3_stmt *insert, int at, const struct column *column, const void *value)
{
    if (column->type == COLUMN_REAL)
        sqlite3_bind_double(insert, at, *(const double *)value);
    else if (column->type == COLUMN_FLAG)
        sqlite3_bind_int(insert, at, *(const bool *)value);
    else if (column_size(column) == sizeof(int64_t))
        sqlite3_bind_int64(insert, at, *(const int64_t *)value);
    else if (column->type == COLUMN_ADDRESS && !addr_equal(value, &ADDR_UNKNOWN))
        sqlite3_bind_blob(insert, at, value, sizeof(struct addr), SQLITE_TRANSIENT);
    else if (column->type != COLUMN_ADDRESS && *(const uint32_t *)value != NUMBER_UNKNOWN)
        sqlite3_bind_int64(insert, at, *(const uint32_t *)value);
    else
        sqlite3_bind_null(insert, at);
}

void sqlite_write_rows(enum unit unit, enum shape shape, const struct rollup *rows,
                       struct text_writer *texts)
{
    const column_set kept = tier_columns(unit, shape);
    sqlite3_stmt *insert = sqlite_prepare_insert(texts->db, unit, shape, "row");
    struct fact fact = {0}, before = {0};
    int64_t number = 0, period = -1;

    for (size_t i = 0; insert && i < rows->rows.count; i++, before = fact) {
        int at = 1;

        rollup_get(rows, i, &fact);
        if (time_floor(fact.share.time_ns, unit_ns(unit)) / NS_PER_SECOND != period)
            number = 0;
        period = time_floor(fact.share.time_ns, unit_ns(unit)) / NS_PER_SECOND;
        sqlite3_bind_int64(insert, at++, period);
        sqlite3_bind_int64(insert, at++, number++);
        FOR_EACH_COLUMN (column, kept) {
            const void *value = column_value(column, &fact);

            /* A parameter keeps its value, and most texts are those of the row before. */
            if (!column_is_text(column))
                bind_value(insert, at, column, value);
            else if (!i || memcmp(value, column_value(column, &before), sizeof(uint32_t)) != 0)
                sqlite3_bind_int64(insert, at, text_writer_id(texts, column, value));
            at++;
        }
        database_next(texts->db, insert);
    }
}

/* Reading */

struct reading {
    struct database *db;
    const struct row_request *request;
    struct text_reader texts;
    int64_t ids[COLUMNS_MAX]; /* of the texts in `fact`, which most rows share with the last */
    struct fact fact;
};

static void load_value(struct reading *reading, const struct column *column, sqlite3_value *stored)
{
    void *value = (char *)&reading->fact + column->offset;

    if (column_is_text(column)) {
        const int64_t id = sqlite3_value_int64(stored);

        if (id != reading->ids[column - columns])
            *(uint32_t *)value = text_reader_value(&reading->texts, column, id);
        reading->ids[column - columns] = id;
    } else if (column->type == COLUMN_REAL) {
        *(double *)value = sqlite3_value_double(stored);
    } else if (column->type == COLUMN_FLAG) {
        *(bool *)value = sqlite3_value_int(stored);
    } else if (column->type == COLUMN_ADDRESS) {
        const bool known = sqlite3_value_bytes(stored) == sizeof(struct addr);

        memcpy(value, known ? sqlite3_value_blob(stored) : &ADDR_UNKNOWN, sizeof(struct addr));
    } else if (column_size(column) == sizeof(int64_t)) {
        *(int64_t *)value = sqlite3_value_int64(stored);
    } else {
        *(uint32_t *)value = sqlite3_value_type(stored) == SQLITE_NULL
                                 ? NUMBER_UNKNOWN
                                 : (uint32_t)sqlite3_value_int64(stored);
    }
}

static void read_selected(struct reading *reading, sqlite3_stmt *row)
{
    const struct row_request *request = reading->request;

    while (database_next(reading->db, row)) {
        int at = 1;

        reading->fact.share.time_ns = sqlite3_column_int64(row, 0) * NS_PER_SECOND;
        FOR_EACH_COLUMN (column, request->columns)
            load_value(reading, column, sqlite3_column_value(row, at++));
        request->row(request->context, &reading->fact);
    }
}

/* A reader may be newer than the collector, which adds columns only when it starts. */
static struct row_request without_lacking_columns(struct database *db, struct row_request request)
{
    char stem[TIER_NAME_SIZE];
    sqlite3_stmt *row = database_query(db, "SELECT name FROM pragma_table_info(? || 's_rows')", "t",
                                       tier_name(request.unit, request.shape, stem));
    column_set present = SHARE_COLUMN(time_ns);

    while (database_next(db, row))
        FOR_EACH_COLUMN (column, request.columns)
            if (!strcmp(column_stored_name(column), column_text(row, 0)))
                present |= column_bit_at(column->offset);
    request.columns &= present;
    return request;
}

int sqlite_read_rows(struct database *db, const struct row_request *asked, struct error *err)
{
    const struct row_request narrowed = without_lacking_columns(db, *asked), *request = &narrowed;
    struct reading reading = {db, request, text_reader_make(db, request->names),
                              .fact = row_request_blank(request)};
    const int64_t user = sqlite_only_user(db, request);

    /* The key lets a drill-down into one user skip everyone else's rows. */
    char *where = memory_printf(
        "%s%s", user == ANY_USER ? "time >= ? AND time <= ?" : "time = ? AND user = ?",
        request->counted_only ? " AND counted" : "");
    char *sql = sqlite_make_select(request, "time", request->columns, where);

    for (size_t first = 0, last; first < request->commit_count; first = last + 1) {
        last = user == ANY_USER ? row_request_run_end(request, first) : first;
        read_selected(&reading,
                      database_query(db, sql, "ii", request->commits[first]->period,
                                     user == ANY_USER ? request->commits[last]->period : user));
    }
    free(sql);
    free(where);
    map_release(&reading.texts.values);
    return database_check(db, err);
}
