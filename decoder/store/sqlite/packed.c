/*
 * Tiers that no view shows have one record for each period, with a blob for each column. A month's
 * chart reads millions of their rows, and SQLite takes ten times as long to step through a row as
 * this takes to unpack one.
 *
 * A value is one 64-bit word, or two for an address. A blob holds each word's difference from the
 * row before, as a zigzag varint, starting from the column's null. Zeros at its end are left out,
 * so a column that was added later, and has no blob, is null throughout.
 */
#include "decoder/store/sqlite/internal.h"
#include "proto/wire.h"

enum { VALUE_WORDS_MAX = sizeof(struct addr) / sizeof(uint64_t) };

struct packed_value {
    uint64_t words[VALUE_WORDS_MAX];
};

static size_t word_count(const struct column *column)
{
    return column->type == COLUMN_ADDRESS ? VALUE_WORDS_MAX : 1;
}

static struct packed_value value_of(const struct column *column, const struct fact *fact)
{
    struct packed_value value = {0};

    value_copy(&value, column_value(column, fact), column_size(column));
    return value;
}

static struct packed_value null_of(const struct column *column)
{
    const struct fact blank = fact_of_interval(NAME_NONE, 0);

    return column_is_text(column) ? (struct packed_value){0} : value_of(column, &blank);
}

/* Writing */

struct column_writer {
    const struct column *column;
    uint32_t text; /* that `last` is the id of */
    struct packed_value last;
    uint8_t *data;
    size_t size, needed_size;
};

static void write_value(struct column_writer *out, struct text_writer *texts,
                        const struct fact *fact)
{
    struct packed_value value = value_of(out->column, fact);

    if (column_is_text(out->column)) {
        const bool repeats = out->size && out->text == value.words[0];

        out->text = (uint32_t)value.words[0];
        value.words[0] =
            repeats ? out->last.words[0] : (uint64_t)text_writer_id(texts, out->column, &out->text);
    }
    for (size_t i = 0; i < word_count(out->column); i++) {
        const uint64_t change = value.words[i] - out->last.words[i];

        out->size += wire_varint_write(out->data + out->size, change << 1 ^ -(change >> 63));
        if (change)
            out->needed_size = out->size;
    }
    out->last = value;
}

static void write_period(sqlite3_stmt *insert, column_set kept, const struct rollup *rows,
                         size_t first, size_t after, struct text_writer *texts)
{
    const size_t word_bytes_max = (after - first) * WIRE_VARINT_BYTES_MAX;
    struct column_writer writers[COLUMNS_MAX];
    struct fact fact = {0};
    int count = 0;

    FOR_EACH_COLUMN (column, kept)
        writers[count++] =
            (struct column_writer){column, .last = null_of(column),
                                   .data = memory_resize(NULL, word_count(column), word_bytes_max)};
    for (size_t i = first; i < after; i++) {
        rollup_get(rows, i, &fact);
        for (int k = 0; k < count; k++)
            write_value(&writers[k], texts, &fact);
    }
    sqlite3_bind_int64(insert, 2, (int64_t)(after - first));
    for (int k = 0; k < count; k++)
        sqlite3_bind_blob64(insert, 3 + k, writers[k].data, writers[k].needed_size, free);
    database_next(texts->db, insert);
    sqlite3_clear_bindings(insert);
}

void sqlite_write_packed(enum unit unit, enum shape shape, const struct rollup *rows,
                         struct text_writer *texts)
{
    sqlite3_stmt *insert = sqlite_prepare_insert(texts->db, unit, shape, "row_count");

    for (size_t first = 0, after = 0; insert && first < rows->rows.count; first = after) {
        const int64_t start_ns = time_floor(rollup_time(rows, first), unit_ns(unit));

        while (after < rows->rows.count && rollup_time(rows, after) < start_ns + unit_ns(unit))
            after++;
        sqlite3_bind_int64(insert, 1, start_ns / NS_PER_SECOND);
        write_period(insert, tier_columns(unit, shape), rows, first, after, texts);
    }
}

/* Reading */

struct column_reader {
    const struct column *column;
    struct bytes rest;
    struct packed_value value;
    bool changed; /* since the fact was given it */
};

struct reading {
    const struct row_request *request;
    struct text_reader texts;
    int64_t only_user;
    struct fact fact;
    struct packed_value nulls[COLUMNS_MAX];
};

static void read_value(struct column_reader *in)
{
    for (size_t i = 0; in->rest.size && i < word_count(in->column); i++) {
        uint64_t zigzag;
        const size_t size = wire_varint_read(in->rest.data, in->rest.size, &zigzag);

        in->rest =
            size ? (struct bytes){in->rest.data + size, in->rest.size - size} : (struct bytes){0};
        in->value.words[i] += zigzag >> 1 ^ -(zigzag & 1);
        in->changed |= zigzag != 0;
    }
}

static void give_value(struct reading *reading, struct column_reader *in)
{
    void *to = (char *)&reading->fact + in->column->offset;

    if (column_is_text(in->column))
        *(uint32_t *)to =
            text_reader_value(&reading->texts, in->column, (int64_t)in->value.words[0]);
    else
        value_copy(to, &in->value, column_size(in->column));
    in->changed = false;
}

static void read_period(struct reading *reading, column_set selected, sqlite3_stmt *record)
{
    const struct row_request *request = reading->request;
    struct share *share = &reading->fact.share;
    struct column_reader readers[COLUMNS_MAX] = {{0}}, *end = readers;
    int at = 2;

    FOR_EACH_COLUMN (column, selected) {
        const uint8_t *data = sqlite3_column_blob(record, at);

        *end++ = (struct column_reader){column,
                                        {data, (size_t)sqlite3_column_bytes(record, at++)},
                                        reading->nulls[column - columns],
                                        true};
    }
    share->time_ns = sqlite3_column_int64(record, 0) * NS_PER_SECOND;
    for (int64_t left = sqlite3_column_int64(record, 1); left > 0; left--) {
        for (struct column_reader *in = readers; in < end; in++)
            read_value(in);
        if (reading->only_user != ANY_USER &&
            readers->value.words[0] != (uint64_t)reading->only_user)
            continue;
        for (struct column_reader *in = readers; in < end; in++)
            if (in->changed)
                give_value(reading, in);
        if ((share->summed_seconds || span_holds(request->range, share->time_ns)) &&
            (share->counted || !request->counted_only))
            request->row(request->context, &reading->fact);
    }
}

int sqlite_read_packed(struct database *db, const struct row_request *request, struct error *err)
{
    struct reading reading = {request, text_reader_make(db, request->names),
                              sqlite_only_user(db, request), .fact = row_request_blank(request)};

    /* `user` is the first of all columns. */
    const column_set selected = request->columns |
                                (reading.only_user == ANY_USER ? 0 : SHARE_COLUMN(user)) |
                                (request->counted_only ? SHARE_COLUMN(counted) : 0);
    char *sql = sqlite_make_select(request, "time, row_count", selected, "time >= ? AND time <= ?");

    FOR_EACH_COLUMN (column, selected)
        reading.nulls[column - columns] = null_of(column);
    for (size_t first = 0, last; first < request->commit_count; first = last + 1) {
        last = row_request_run_end(request, first);

        sqlite3_stmt *record = database_query(db, sql, "ii", request->commits[first]->period,
                                              request->commits[last]->period);

        while (database_next(db, record))
            read_period(&reading, selected, record);
    }
    free(sql);
    map_release(&reading.texts.values);
    return database_check(db, err);
}
