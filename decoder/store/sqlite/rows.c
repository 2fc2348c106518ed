/* Writing a tier's rows. */
#include <stdlib.h>

#include "decoder/store/sqlite/internal.h"

struct stored_name {
    const char *text; /* its address is as good as its content: names and words stay put */
    int64_t id;
};

char *sqlite_columns(dimension_set set)
{
    char *text;
    size_t size;
    FILE *out = memory_stream(&text, &size);

    for (size_t i = 0; i < DIMENSION_COUNT; i++)
        if (set >> i & 1)
            fprintf(out, ", %s", dimensions[i].name);
    fclose(out);
    return text;
}

static int64_t store_name(struct database *db, struct map *known, const char *text)
{
    if (!text)
        return 0;

    struct stored_name *name = map_obtain(known, &text);
    if (!name->id)
        name->id = database_number(db, 0, "SELECT id FROM names WHERE text = ?", "t", text);
    if (!name->id)
        name->id =
            database_number(db, 0, "INSERT INTO names (text) VALUES (?) RETURNING id", "t", text);
    return name->id;
}

static sqlite3_stmt *prepare_insert(struct database *db, const struct tier *tier, size_t kept_count)
{
    static const char marks[] = ",?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?";
    char *columns = sqlite_columns(tier->kept());
    char *sql = memory_printf(
        "INSERT INTO %s_rows (time, row, counted, bytes, ip_bytes, packets, variance%s) "
        "VALUES (?,?,?,?,?,?,?%.*s)",
        tier->name, columns, 2 * (int)kept_count, marks);
    sqlite3_stmt *insert = database_query(db, sql, "");

    free(columns);
    free(sql);
    return insert;
}

/* In the order of the table's key, near enough, which keeps the inserts on one page at a time. */
static int compare_rows(const void *left, const void *right, void *user)
{
    const struct rollup_key *a = left, *b = right;
    const size_t at = *(const size_t *)user;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
                                    : COMPARE(a->values[at], b->values[at]);
}

static void bind_values(struct database *db, sqlite3_stmt *insert, int at,
                        const struct rollup *rollup, const struct rollup_row *row,
                        const struct names *names, struct map *known)
{
    for (size_t i = 0; i < rollup->kept_count; i++, at++) {
        const struct dimension *dimension = &dimensions[rollup->kept[i]];
        const uint32_t *value = &row->key.values[rollup->kept[i]];
        char unused[VALUE_TEXT_SIZE];

        if (dimension_is_text(dimension))
            sqlite3_bind_int64(
                insert, at, store_name(db, known, dimension_text(dimension, value, names, unused)));
        else if (*value == NUMBER_UNKNOWN)
            sqlite3_bind_null(insert, at);
        else
            sqlite3_bind_int64(insert, at, *value);
    }
}

void sqlite_write_rows(struct database *db, enum tier_id tier, struct rollup *rollup,
                       const struct names *names)
{
    sqlite3_stmt *insert = prepare_insert(db, &tiers[tier], rollup->kept_count);
    struct map known = MAP_OF(struct stored_name, text);
    size_t user = (size_t)__builtin_ctz(DIMENSION_BIT(user));
    int64_t number = 0;

    map_sort(&rollup->rows, compare_rows, &user);
    for (size_t i = 0; insert && i < rollup->rows.count; i++) {
        const struct rollup_row *row = map_item(&rollup->rows, i);
        const int64_t figures[] = {row->key.time_ns / NS_PER_SECOND,
                                   number++,
                                   row->key.counted,
                                   (int64_t)row->volume.bytes,
                                   (int64_t)row->volume.ip_bytes,
                                   (int64_t)row->volume.packets};
        int at = 1;

        for (size_t k = 0; k < COUNT_OF(figures); k++)
            sqlite3_bind_int64(insert, at++, figures[k]);
        sqlite3_bind_double(insert, at++, row->volume.variance);
        bind_values(db, insert, at, rollup, row, names, &known);
        database_next(db, insert);

        if (i + 1 == rollup->rows.count || row[1].key.time_ns != row->key.time_ns) {
            database_run(db, "INSERT OR REPLACE INTO periods VALUES (?, ?, ?, 0)", "tii",
                         tiers[tier].name, figures[0], number);
            number = 0;
        }
    }
    map_release(&known);
}

void sqlite_delete_rows(struct database *db, enum tier_id tier, struct span span)
{
    char *sql = memory_printf("DELETE FROM %s_rows WHERE time >= ? AND time < ?", tiers[tier].name);

    database_run(db, sql, "s", in_seconds(span));
    database_run(db, "DELETE FROM periods WHERE tier = ? AND time >= ? AND time < ?", "ts",
                 tiers[tier].name, in_seconds(span));
    free(sql);
}
