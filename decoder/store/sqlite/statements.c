/* The SQL for a tier's table, made from the table of columns. */
#include "decoder/store/sqlite/internal.h"

static void list_columns(column_set set, FILE *out)
{
    FOR_EACH_COLUMN (column, set)
        fprintf(out, ", %s", column_stored_name(column));
}

sqlite3_stmt *sqlite_prepare_insert(struct database *db, enum unit unit, enum shape shape,
                                    const char *second)
{
    char stem[TIER_NAME_SIZE], *sql;
    size_t size;
    FILE *out = memory_stream(&sql, &size);

    fprintf(out, "INSERT INTO %ss_rows (time, %s", tier_name(unit, shape, stem), second);
    list_columns(tier_columns(unit, shape), out);
    fputs(") VALUES (?, ?", out);
    FOR_EACH_COLUMN (column, tier_columns(unit, shape))
        fputs(", ?", out);
    fputc(')', out);
    fclose(out);

    sqlite3_stmt *insert = database_query(db, sql, "");

    free(sql);
    return insert;
}

char *sqlite_make_select(const struct row_request *request, const char *first, column_set then,
                         const char *where)
{
    char stem[TIER_NAME_SIZE], *sql;
    size_t size;
    FILE *out = memory_stream(&sql, &size);

    fprintf(out, "SELECT %s", first);
    list_columns(then, out);
    fprintf(out, " FROM %ss_rows WHERE %s", tier_name(request->unit, request->shape, stem), where);
    fclose(out);
    return sql;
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
