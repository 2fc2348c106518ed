/* A tier's rows. SQL only finds them: filtering and grouping are the question's own code. */
#include "decoder/store/sqlite/internal.h"

enum { ANY_USER = -1, NO_SUCH_USER = -2 };

/* Writing */

struct name_id_pair {
    const char *text; /* its address is as good as its content: names and words stay put */
    int64_t id;
};

struct map sqlite_name_ids(void)
{
    return MAP_OF(struct name_id_pair, text);
}

static int64_t store_text(struct database *db, struct map *name_ids, const char *text)
{
    if (!text)
        return 0;

    struct name_id_pair *name = map_obtain(name_ids, &text);

    if (!name->id)
        name->id = database_number(db, 0, "SELECT id FROM names WHERE text = ?", "t", text);
    if (!name->id)
        name->id =
            database_number(db, 0, "INSERT INTO names (text) VALUES (?) RETURNING id", "t", text);
    return name->id;
}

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

static sqlite3_stmt *prepare_insert(struct database *db, enum unit unit, enum shape shape)
{
    char stem[TIER_NAME_SIZE], *sql;
    size_t size;
    FILE *out = memory_stream(&sql, &size);

    fprintf(out, "INSERT INTO %ss_rows (time, row", tier_name(unit, shape, stem));
    FOR_EACH_COLUMN (column, tier_columns(unit, shape))
        fprintf(out, ", %s", column_stored_name(column));
    fputs(") VALUES (?, ?", out);
    FOR_EACH_COLUMN (column, tier_columns(unit, shape))
        fputs(", ?", out);
    fputc(')', out);
    fclose(out);

    sqlite3_stmt *insert = database_query(db, sql, "");

    free(sql);
    return insert;
}

void sqlite_write_rows(struct database *db, enum unit unit, enum shape shape,
                       const struct rollup *rows, const struct names *names, struct map *name_ids)
{
    const column_set kept = tier_columns(unit, shape);
    sqlite3_stmt *insert = prepare_insert(db, unit, shape);
    struct fact fact = {0}, before = {0};
    char unused[VALUE_TEXT_SIZE];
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
                sqlite3_bind_int64(
                    insert, at,
                    store_text(db, name_ids, column_format(column, value, names, unused)));
            at++;
        }
        database_next(db, insert);
    }
}

void sqlite_delete_rows(struct database *db, enum unit unit, struct span span)
{
    char stem[TIER_NAME_SIZE];

    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        if (!(unit_shapes(unit) & SQLITE_SHAPES & SHAPE(shape)))
            continue;

        char *sql = memory_printf("DELETE FROM %ss_rows WHERE time >= ? AND time < ?",
                                  tier_name(unit, shape, stem));

        database_run(db, sql, "s", in_seconds(span));
        free(sql);
    }
}

/* Reading */

struct loaded_text {
    uint64_t key; /* the id in the database, and the column */
    uint32_t value;
    bool loaded;
};

struct reading {
    struct database *db;
    const struct row_request *request;
    struct map texts;
    column_set time;
    int64_t ids[COLUMNS_MAX]; /* of the texts in `fact`, which most rows share with the last */
    struct fact fact;
};

static uint32_t load_text(struct reading *reading, const struct column *column, int64_t id)
{
    struct loaded_text *text = map_obtain(
        &reading->texts, &(uint64_t){(uint64_t)id * COLUMNS_MAX + (uint64_t)(column - columns)});

    if (!text->loaded) {
        sqlite3_stmt *row =
            database_query(reading->db, "SELECT text FROM names WHERE id = ?", "i", id);

        while (database_next(reading->db, row))
            text->value =
                column_value_of_text(column, column_text(row, 0), reading->request->names);
        text->loaded = true;
    }
    return text->value;
}

static void load_value(struct reading *reading, const struct column *column, sqlite3_value *stored)
{
    void *value = (char *)&reading->fact + column->offset;

    if (column_is_text(column)) {
        const int64_t id = sqlite3_value_int64(stored);

        if (id != reading->ids[column - columns])
            *(uint32_t *)value = load_text(reading, column, id);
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
    const bool of_intervals = !reading->fact.share.summed_seconds;

    while (database_next(reading->db, row)) {
        int at = 0;

        if (!(request->columns & reading->time))
            reading->fact.share.time_ns = sqlite3_column_int64(row, at++) * NS_PER_SECOND;
        FOR_EACH_COLUMN (column, request->columns)
            load_value(reading, column, sqlite3_column_value(row, at++));
        if (!of_intervals || span_holds(request->range, reading->fact.share.time_ns))
            request->row(request->context, &reading->fact);
    }
}

/* The key lets a drill-down into one user skip everyone else's rows. */
static int64_t find_only_user(struct database *db, const struct row_request *request)
{
    const struct condition *only = query_only_user(request->filter);

    if (!only || !(tier_columns(request->unit, request->shape) & SHARE_COLUMN(user)))
        return ANY_USER;
    if (only->number == NAME_NONE)
        return 0;
    return database_number(db, NO_SUCH_USER, "SELECT id FROM names WHERE text = ?", "t",
                           names_text(request->names, only->number));
}

static char *make_select(const struct row_request *request, bool of_one_user)
{
    char stem[TIER_NAME_SIZE], *sql;
    size_t size;
    FILE *out = memory_stream(&sql, &size);

    const char *before = request->columns & SHARE_COLUMN(time_ns) ? "SELECT" : "SELECT time,";

    FOR_EACH_COLUMN (column, request->columns) {
        fprintf(out, "%s %s", before, column_stored_name(column));
        before = ",";
    }
    fprintf(out, " FROM %ss_rows WHERE %s%s", tier_name(request->unit, request->shape, stem),
            of_one_user ? "time = ? AND user = ?" : "time >= ? AND time <= ?",
            request->counted_only ? " AND counted" : "");
    fclose(out);
    return sql;
}

int sqlite_read_rows(struct store *store, const struct row_request *request, struct error *err)
{
    struct reading reading = {database_of(store), request, MAP_OF(struct loaded_text, key),
                              SHARE_COLUMN(time_ns), .fact = row_request_blank(request)};
    const int64_t user = find_only_user(reading.db, request);
    const int64_t seconds = unit_ns(request->unit) / NS_PER_SECOND;
    char *sql = make_select(request, user != ANY_USER);

    for (size_t i = 0; i < request->commit_count; i++) {
        const int64_t first = request->commits[i]->period;

        while (user == ANY_USER && i + 1 < request->commit_count &&
               request->commits[i + 1]->period == request->commits[i]->period + seconds)
            i++;
        read_selected(&reading,
                      database_query(reading.db, sql, "ii", first,
                                     user == ANY_USER ? request->commits[i]->period : user));
    }
    free(sql);
    map_release(&reading.texts);
    return database_check(reading.db, err);
}
