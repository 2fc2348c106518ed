/* Notes. All but counters are spans, which a replaced period may cut in two. */
#include "decoder/store/sqlite/internal.h"

/* In `values`, the parameters are a note's link, name, text and first figure. */
static const struct span_table {
    const char *name, *own_columns, *values;
} tables[] = {
    [NOTE_COVERAGE] = {"coverage", "link, point, site, interval_ns", "?1, ?2, ?3, ?4"},
    [NOTE_GAP] = {"gaps", "link, point, source_kind", "?1, ?2, ?4"},
    [NOTE_WARNING] = {"warnings", "link, code, message", "?1, ?2, ?3"},
};

static void cut_spans(struct database *db, const struct span_table *table, struct span span)
{
    const char *name = table->name;
    char *statements[] = {
        memory_printf("INSERT INTO %s (%s, start_ns, end_ns) SELECT %s, ?2, end_ns FROM %s "
                      "WHERE start_ns < ?1 AND end_ns > ?2",
                      name, table->own_columns, table->own_columns, name),
        memory_printf("UPDATE %s SET end_ns = ?1 WHERE start_ns < ?1 AND end_ns > ?1 AND ?2", name),
        memory_printf("DELETE FROM %s WHERE end_ns > ?1 AND end_ns <= ?2", name),
        memory_printf(
            "UPDATE %s SET start_ns = ?2 WHERE end_ns > ?2 AND start_ns >= ?1 AND start_ns < ?2",
            name),
    };

    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        database_run(db, statements[i], "s", span);
        free(statements[i]);
    }
}

void sqlite_delete_notes(struct database *db, struct span span)
{
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        cut_spans(db, &tables[i], span);
    database_run(db, "DELETE FROM counters WHERE time_ns >= ? AND time_ns < ?", "s", span);
}

/* Joined with its like neighbours, so that an unbroken year is one row. */
static void write_span(struct database *db, const struct note *note, const struct names *names)
{
    const struct span_table *table = &tables[note->kind];
    const char *link = names_text(names, note->link) ?: "";
    const char *name = names_text(names, note->name) ?: "";
    const char *text = names_text(names, note->text) ?: "";
    char *take = memory_printf("DELETE FROM %s WHERE (%s) = (%s) AND end_ns >= ?5 AND "
                               "start_ns <= ?6 RETURNING start_ns, end_ns",
                               table->name, table->own_columns, table->values);
    char *put = memory_printf("INSERT INTO %s (%s, start_ns, end_ns) VALUES (%s, ?5, ?6)",
                              table->name, table->own_columns, table->values);
    struct span span = note->span;
    sqlite3_stmt *row = note->kind == NOTE_WARNING ? NULL
                                                   : database_query(db, take, "tttis", link, name,
                                                                    text, note->figures[0], span);

    while (row && database_next(db, row))
        span = span_hull(span, column_span(row, 0));
    database_run(db, put, "tttis", link, name, text, note->figures[0], span);
    free(take);
    free(put);
}

void sqlite_write_notes(struct database *db, const struct notes *notes, const struct names *names)
{
    for (const struct note *note = notes->items; note < notes->items + notes->count; note++) {
        const uint64_t *it = note->figures;

        if (note->kind != NOTE_COUNTER)
            write_span(db, note, names);
        else
            database_run(db,
                         "INSERT OR REPLACE INTO counters (time_ns, link, in_octets, out_octets, "
                         "in_discards, out_discards, speed_bps, flags) "
                         "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                         "itiiiiii", note->span.start_ns, names_text(names, note->link) ?: "",
                         it[0], it[1], it[2], it[3], it[4], it[5]);
    }
}

/* Each gives a note's start, end, link, name, text and figures. */
static const char *const selects[NOTE_KIND_COUNT] = {
    [NOTE_COVERAGE] = "SELECT start_ns, end_ns, link, point, site, interval_ns FROM coverage "
                      "WHERE end_ns > ?1 AND start_ns < ?2",
    [NOTE_GAP] = "SELECT max(start_ns, ?1), min(end_ns, ?2), link, point, NULL, source_kind "
                 "FROM gaps WHERE end_ns > ?1 AND start_ns < ?2",

    /* Beside min(), SQLite gives the other columns of that very row. */
    [NOTE_WARNING] = "SELECT min(start_ns), end_ns, link, code, message, count(DISTINCT message) "
                     "FROM warnings WHERE end_ns > ?1 AND start_ns < ?2 GROUP BY code, link "
                     "ORDER BY 1, code, link",
    [NOTE_COUNTER] = "SELECT time_ns, time_ns + 1, link, NULL, NULL, in_octets, out_octets, "
                     "in_discards, out_discards, speed_bps, flags FROM counters "
                     "WHERE time_ns >= ?1 AND time_ns < ?2",
};

int sqlite_read_notes(struct store *store, enum note_kind kind, struct span span,
                      const struct commit_list *commits, struct names *names, struct notes *notes,
                      struct error *err)
{
    enum { FIRST_FIGURE = 5 };
    struct database *db = database_of(store);
    sqlite3_stmt *row = database_query(db, selects[kind], "s", span);

    (void)commits;
    while (database_next(db, row)) {
        struct note note = {kind, names_add(names, column_text(row, 2)),
                            names_add(names, column_text(row, 3)),
                            names_add(names, column_text(row, 4)), .span = column_span(row, 0)};

        for (int at = FIRST_FIGURE; at < sqlite3_column_count(row); at++)
            note.figures[at - FIRST_FIGURE] = (uint64_t)sqlite3_column_int64(row, at);
        notes_add(notes, &note);
    }
    return database_check(db, err);
}
