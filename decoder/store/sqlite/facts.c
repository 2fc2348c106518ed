/* Coverage, warnings and counters. The first two are spans, which a replaced period may cut in two.
 */
#include "decoder/store/facts.h"

#include <stdlib.h>

#include "decoder/store/sqlite/internal.h"

struct writing {
    struct database *db;
    const struct names *names;
};

static void cut_spans(struct database *db, const char *table, const char *columns, struct span span)
{
    char *statements[] = {
        memory_printf(
            "INSERT INTO %s SELECT %s, ?2, end_ns FROM %s WHERE start_ns < ?1 AND end_ns > ?2",
            table, columns, table),
        memory_printf("UPDATE %s SET end_ns = ?1 WHERE start_ns < ?1 AND end_ns > ?1 AND ?2",
                      table),
        memory_printf("DELETE FROM %s WHERE end_ns > ?1 AND end_ns <= ?2", table),
        memory_printf(
            "UPDATE %s SET start_ns = ?2 WHERE end_ns > ?2 AND start_ns >= ?1 AND start_ns < ?2",
            table),
    };

    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        database_run(db, statements[i], "s", span);
        free(statements[i]);
    }
}

void sqlite_delete_facts(struct database *db, struct span span)
{
    cut_spans(db, "coverage", "link, point, site, interval_ns", span);
    cut_spans(db, "warnings", "code, link, message", span);
    database_run(db, "DELETE FROM counters WHERE time_ns >= ? AND time_ns < ?", "s", span);
}

static const char *text_or_empty(const struct writing *writing, name_id name)
{
    return name ? names_text(writing->names, name) : "";
}

/* Joined with its neighbours, so that an unbroken year is one row. */
static void write_coverage(void *context, const struct coverage_fact *coverage)
{
    const struct writing *writing = context;
    const char *link = text_or_empty(writing, coverage->link),
               *point = text_or_empty(writing, coverage->point);
    struct span span = coverage->span;
    sqlite3_stmt *row =
        database_query(writing->db,
                       "DELETE FROM coverage WHERE link = ? AND point = ? AND interval_ns = ? AND "
                       "end_ns >= ? AND start_ns <= ? RETURNING start_ns, end_ns",
                       "ttis", link, point, coverage->interval_ns, span);

    while (database_next(writing->db, row))
        span = span_hull(span, column_span(row, 0));
    database_run(writing->db, "INSERT INTO coverage VALUES (?, ?, ?, ?, ?, ?)", "tttis", link,
                 point, text_or_empty(writing, coverage->site), coverage->interval_ns, span);
}

static void write_counter(void *context, const struct counter_record *counter)
{
    const struct writing *writing = context;

    database_run(writing->db, "INSERT OR REPLACE INTO counters VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                 "itiiiiii", counter->time_ns, text_or_empty(writing, counter->link),
                 (int64_t)counter->in_octets, (int64_t)counter->out_octets,
                 (int64_t)counter->in_discards, (int64_t)counter->out_discards,
                 (int64_t)counter->speed_bps, (int64_t)counter->flags);
}

static void write_warning(void *context, const struct warning *warning, struct span span)
{
    const struct writing *writing = context;

    database_run(writing->db, "INSERT INTO warnings VALUES (?, ?, ?, ?, ?)", "ttts",
                 warning_code(warning->kind), text_or_empty(writing, warning->link),
                 warning->message, span);
}

void sqlite_write_facts(struct database *db, const struct catalog *catalog, struct span period)
{
    facts_visit(catalog, period,
                &(struct facts_visitor){write_coverage, write_counter, write_warning,
                                        &(struct writing){db, catalog->names}});
}

static void read_counters(struct database *db, struct span span, struct catalog *catalog)
{
    sqlite3_stmt *row =
        database_query(db, "SELECT * FROM counters WHERE time_ns >= ? AND time_ns < ?", "s", span);

    while (database_next(db, row))
        catalog_add_counter(catalog, &(struct counter_record){
                                         .time_ns = sqlite3_column_int64(row, 0),
                                         .link = names_add(catalog->names, column_text(row, 1)),
                                         .in_octets = (uint64_t)sqlite3_column_int64(row, 2),
                                         .out_octets = (uint64_t)sqlite3_column_int64(row, 3),
                                         .in_discards = (uint64_t)sqlite3_column_int64(row, 4),
                                         .out_discards = (uint64_t)sqlite3_column_int64(row, 5),
                                         .speed_bps = (uint64_t)sqlite3_column_int64(row, 6),
                                         .flags = (uint8_t)sqlite3_column_int(row, 7),
                                     });
}

void sqlite_read_facts(struct database *db, const struct scan *scan, struct catalog *catalog)
{
    const struct span range = scan->request.range;
    struct names *names = catalog->names;
    sqlite3_stmt *row = database_query(
        db, "SELECT * FROM coverage WHERE end_ns > ? AND start_ns < ? AND interval_ns > 0", "s",
        range);

    while (database_next(db, row))
        facts_add_coverage(catalog, &(struct coverage_fact){names_add(names, column_text(row, 0)),
                                                            names_add(names, column_text(row, 1)),
                                                            names_add(names, column_text(row, 2)),
                                                            sqlite3_column_int64(row, 3),
                                                            column_span(row, 4)});

    /* Beside min(), SQLite gives the other columns of that very row. */
    row = database_query(db,
                         "SELECT code, link, message, count(*), min(start_ns) FROM warnings "
                         "WHERE end_ns > ? AND start_ns < ? GROUP BY code, link ORDER BY 5",
                         "s", range);
    while (database_next(db, row))
        facts_add_warning(catalog, scan, column_text(row, 0), column_text(row, 1),
                          column_text(row, 2), sqlite3_column_int64(row, 3));
    read_counters(db, facts_counter_span(scan), catalog);
}
