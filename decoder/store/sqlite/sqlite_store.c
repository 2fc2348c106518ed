#include "decoder/store/sqlite/sqlite_store.h"

#include <pthread.h>

#include "decoder/store/sqlite/internal.h"

#define COMMIT_COLUMNS "unit, time, version, revision, state, source, shapes"

/* SQLite has one writer at a time. Its own way of waiting is to sleep, and in the end to fail. */
static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER;

/* The table is by time. */
static void order_by_unit(struct commit_list *list)
{
    struct commit *ordered = memory_alloc(list->count, sizeof *ordered), *next = ordered;

    for (int64_t unit = 0; unit < UNIT_COUNT; unit++)
        for (size_t i = 0; i < list->count; i++)
            if (list->items[i].unit == unit)
                *next++ = list->items[i];
    free(list->items);
    list->items = ordered;
}

static int read_commits(struct store *store, struct span span, struct commit_list *list,
                        struct error *err)
{
    struct database *db = database_of(store);
    char *counts = commit_count_columns();
    char *sql = memory_printf("SELECT " COMMIT_COLUMNS
                              ", %s FROM commits WHERE time >= ? AND time < ? ORDER BY time",
                              counts);
    sqlite3_stmt *row = database_query(db, sql, "s", in_seconds(span));
    int64_t numbers[COMMIT_NUMBERS];
    size_t capacity = 0;

    for (*list = (struct commit_list){0}; database_next(db, row);) {
        for (int i = 0; i < COMMIT_NUMBERS; i++)
            numbers[i] = sqlite3_column_int64(row, i);
        list->items = memory_reserve(list->items, &capacity, list->count + 1, sizeof numbers);
        memcpy(&list->items[list->count], numbers, sizeof numbers);
        list->count += commit_is_sound(&list->items[list->count]);
    }
    order_by_unit(list);
    free(sql);
    free(counts);
    return database_check(db, err);
}

static int read_revised(struct store *store, int64_t since_ns, struct span_set *hours,
                        struct error *err)
{
    struct database *db = database_of(store);
    sqlite3_stmt *row = database_query(
        db, "SELECT DISTINCT time / 3600 FROM commits WHERE revision >= ? ORDER BY +(time / 3600)",
        "i", since_ns);

    while (database_next(db, row)) {
        const int64_t start_ns =
            sqlite3_column_int64(row, 0) % (TIME_MAX / NS_PER_HOUR) * NS_PER_HOUR;

        span_set_add(hours, (struct span){start_ns, start_ns + NS_PER_HOUR});
    }
    return database_check(db, err);
}

static int read_rows(struct store *store, const struct row_request *request, struct error *err)
{
    return shape_is_packed(request->shape) ? sqlite_read_packed(database_of(store), request, err)
                                           : sqlite_read_rows(database_of(store), request, err);
}

/* Also removes the rows that they replace, or that have expired. */
static void write_commits(struct database *db, const struct commit_list *list)
{
    char *counts = commit_count_columns(), *sql;
    struct span_set replaced[UNIT_COUNT] = {0}, without_notes = {0};
    int64_t numbers[COMMIT_NUMBERS];
    size_t size;
    FILE *out = memory_stream(&sql, &size);

    fprintf(out, "INSERT OR REPLACE INTO commits (" COMMIT_COLUMNS ", %s) VALUES (?", counts);
    for (int i = 1; i < COMMIT_NUMBERS; i++)
        fputs(", ?", out);
    fputc(')', out);
    fclose(out);

    sqlite3_stmt *insert = database_query(db, sql, "");

    for (const struct commit *it = list->items; insert && it < list->items + list->count; it++) {
        memcpy(numbers, it, sizeof numbers);
        for (int i = 0; i < COMMIT_NUMBERS; i++)
            sqlite3_bind_int64(insert, i + 1, numbers[i]);
        database_next(db, insert);
        span_set_add(&replaced[it->unit], commit_span(it));
        if (it->unit == UNIT_MINUTE && it->state != COMMIT_NOTES_ONLY)
            span_set_add(&without_notes, commit_span(it));
    }
    for (enum unit unit = 0; unit < UNIT_COUNT; unit++) {
        for (size_t i = 0; i < replaced[unit].count; i++)
            sqlite_delete_rows(db, unit, replaced[unit].spans[i]);
        span_set_release(&replaced[unit]);
    }
    for (size_t i = 0; i < without_notes.count; i++)
        sqlite_delete_notes(db, without_notes.spans[i]);
    span_set_release(&without_notes);
    free(sql);
    free(counts);
}

static int write_periods(struct store *store, const struct store_write *write, struct error *err)
{
    struct database *db = database_of(store);
    const struct commit *first = write->commits.items;
    struct text_writer texts = text_writer_make(db, write->names);

    pthread_mutex_lock(&writing);
    database_begin(db);
    write_commits(db, &write->commits);
    for (enum shape shape = 0; write->rows && shape < SHAPE_COUNT; shape++)
        if (first->shapes & SHAPE(shape))
            (shape_is_packed(shape) ? sqlite_write_packed : sqlite_write_rows)(
                (enum unit)first->unit, shape, &write->rows[shape], &texts);
    if (write->notes)
        sqlite_write_notes(db, write->notes, write->names);

    const int result = database_commit(db, err);

    pthread_mutex_unlock(&writing);
    map_release(&texts.ids);
    return result;
}

static void close_store(struct store *store)
{
    database_close(database_of(store));
    free(store);
}

struct store *sqlite_store_open(const char *data_folder, bool writes, struct error *err)
{
    static const struct store_ops ops = {
        .shapes = SQLITE_SHAPES,
        .read_commits = read_commits,
        .read_revised = read_revised,
        .read_rows = read_rows,
        .read_notes = sqlite_read_notes,
        .write = write_periods,
        .close = close_store,
    };
    char *path = memory_printf("%s/" ARCHIVE_ROLLUPS, data_folder);
    struct database *db = sqlite_open(path, writes, err);

    free(path);
    if (!db)
        return NULL;

    struct sqlite_store *store = memory_alloc(1, sizeof *store);

    *store = (struct sqlite_store){{.ops = &ops}, db};
    return &store->base;
}
