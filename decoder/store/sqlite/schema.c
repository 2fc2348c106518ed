/*
 * The tables. The text of a version never changes. Tiers and their columns are not part of it: a
 * writer adds whichever the table of columns has and the file lacks.
 */
#include "decoder/store/sqlite/internal.h"

#define NAME(column) "(SELECT text FROM names WHERE id = r." #column ") AS " #column
#define OWNER_COLUMNS                                                             \
    "user INTEGER, team INTEGER, program INTEGER, service INTEGER, link INTEGER," \
    "direction INTEGER, basis INTEGER, reason INTEGER"
#define OWNER_NAMES                                                             \
    NAME(user)                                                                  \
    "," NAME(team) "," NAME(program) "," NAME(service) "," NAME(link) "," NAME( \
        direction) "," NAME(basis) "," NAME(reason)
#define DETAIL_COLUMNS                                                                            \
    OWNER_COLUMNS ", script INTEGER, job INTEGER, host INTEGER, dataset INTEGER,"                 \
                  "peer_user INTEGER, peer_program INTEGER, peer_host INTEGER, src_site INTEGER," \
                  "dst_site INTEGER, proto INTEGER, port INTEGER, vlan INTEGER"
#define DETAIL_NAMES                                                                              \
    OWNER_NAMES                                                                                   \
    "," NAME(script) "," NAME(job) "," NAME(host) "," NAME(dataset) "," NAME(peer_user) "," NAME( \
        peer_program) "," NAME(peer_host) "," NAME(src_site) "," NAME(dst_site) ", proto, "       \
                                                                                "port, vlan"

/* The key lets a drill-down into one user skip everyone else's rows. */
#define TIER(name, columns, names)                                                               \
    "CREATE TABLE " name "_rows (time INTEGER, row INTEGER, counted INTEGER, bytes INTEGER,"     \
    "  ip_bytes INTEGER, packets INTEGER, variance REAL," columns ","                            \
    "  PRIMARY KEY (time, user, row)) WITHOUT ROWID;"                                            \
    "CREATE VIEW " name " AS SELECT time," names ", counted, bytes, ip_bytes, packets, variance" \
    "  FROM " name "_rows AS r;"

/* clang-format off */

/* The sum of versions, which wraps at 64 bits; SQLite's own sums do not. */
#define SOURCE(version, times) \
    "((sum(" version " >> 32) * " times " + (sum(" version " & 0xffffffff) * " times " >> 32)) << 32" \
    " | (sum(" version " & 0xffffffff) * " times " & 0xffffffff))"

#define V1_ROWS(tier, time) \
    "(SELECT rows FROM periods WHERE tier = '" tier "' AND time = " time " AND NOT stale)"

/* Version 1 knew when each hour was written, and how many rows each period of each tier had. */
#define COMMITS_OF_VERSION_1 \
    "WITH RECURSIVE minute(at) AS (SELECT 0 UNION ALL SELECT at + 60 FROM minute WHERE at < 3540)" \
    " SELECT h.time + at AS time, 0 AS unit, written_ns AS version, written_ns AS revision, state," \
    " 0 AS source, 6 AS shapes," \
    " coalesce(" V1_ROWS("minutes", "h.time + at") ", state > 0) AS detail_count," \
    " coalesce(" V1_ROWS("owner_minutes", "h.time + at") ", 0) AS owner_count" \
    " FROM hour_ages AS h, minute" \
    " UNION ALL SELECT h.time, 1, written_ns, written_ns, 0, " SOURCE("written_ns", "60") ", 6," \
    V1_ROWS("hours", "h.time") " AS details," V1_ROWS("owner_hours", "h.time") " AS owners" \
    " FROM hour_ages AS h WHERE details AND owners GROUP BY h.time" \
    " UNION ALL SELECT p.time, 2, max(written_ns), max(written_ns), 0," \
    SOURCE("written_ns", "60") ", 4, 0, rows FROM periods AS p JOIN hour_ages AS h" \
    " ON h.time >= p.time AND h.time < p.time + 86400 AND state < 2" \
    " WHERE tier = 'owner_days' AND NOT stale GROUP BY p.time"

#define COUNT(shape) " " #shape "_count INTEGER NOT NULL DEFAULT 0,"

#define GAPS \
    "gaps (link TEXT NOT NULL, point TEXT NOT NULL, source_kind INTEGER NOT NULL," \
    " start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);"

#define SUMMED(tier, unit, seconds) \
    "SELECT '" tier "' AS tier, time / " seconds " * " seconds " AS time, " SOURCE("version", "1") \
    " IS NOT (SELECT source FROM commits WHERE time = m.time / " seconds " * " seconds \
    " AND unit = " unit ") AS stale FROM commits AS m WHERE unit = 0 AND state < 2" \
    " GROUP BY 2 HAVING sum(owner_count)"

static const char *const upgrades[] = {
    "CREATE TABLE names (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);"
    TIER("minutes", DETAIL_COLUMNS, DETAIL_NAMES)
    TIER("hours", DETAIL_COLUMNS, DETAIL_NAMES)
    TIER("owner_minutes", OWNER_COLUMNS, OWNER_NAMES)
    TIER("owner_hours", OWNER_COLUMNS, OWNER_NAMES)
    TIER("owner_days", OWNER_COLUMNS, OWNER_NAMES)
    "CREATE TABLE periods (tier TEXT, time INTEGER, rows INTEGER NOT NULL, stale INTEGER NOT NULL,"
    "  PRIMARY KEY (tier, time)) WITHOUT ROWID;"
    "CREATE INDEX stale_periods ON periods (time) WHERE stale;"
    "CREATE TABLE hour_ages (time INTEGER PRIMARY KEY, written_ns INTEGER NOT NULL,"
    "  state INTEGER NOT NULL);"
    "CREATE TABLE coverage (link TEXT NOT NULL, point TEXT NOT NULL, site TEXT NOT NULL,"
    "  interval_ns INTEGER NOT NULL, start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);"
    "CREATE INDEX coverage_by_end ON coverage (end_ns);"
    "CREATE TABLE warnings (code TEXT NOT NULL, link TEXT NOT NULL, message TEXT NOT NULL,"
    "  start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL);"
    "CREATE INDEX warnings_by_end ON warnings (end_ns);"
    "CREATE TABLE counters (time_ns INTEGER, link TEXT, in_octets INTEGER, out_octets INTEGER,"
    "  in_discards INTEGER, out_discards INTEGER, speed_bps INTEGER, flags INTEGER,"
    " PRIMARY KEY (time_ns, link)) WITHOUT ROWID;",

    "CREATE TABLE commits (time INTEGER, unit INTEGER, version INTEGER NOT NULL,"
    " revision INTEGER NOT NULL, state INTEGER NOT NULL, source INTEGER NOT NULL,"
    " shapes INTEGER NOT NULL, "
    COUNT(flow) COUNT(detail) COUNT(owner) COUNT(user) COUNT(load) COUNT(tally) COUNT(mover)
    COUNT(suspect) COUNT(health) COUNT(handshake) " PRIMARY KEY (time, unit)) WITHOUT ROWID;"
    "INSERT INTO commits (time, unit, version, revision, state, source, shapes, detail_count,"
    " owner_count) " COMMITS_OF_VERSION_1 ";"
    "CREATE INDEX commits_by_revision ON commits (revision);"
    "DROP TABLE periods;"
    "DROP TABLE hour_ages;"
    "CREATE VIEW periods AS " SUMMED("hours", "1", "3600")
    " UNION ALL " SUMMED("owner_days", "2", "86400") ";"
    "CREATE TABLE " GAPS
    "CREATE INDEX gaps_by_end ON gaps (end_ns);",
};
/* clang-format on */

static bool has_column(struct database *db, const char *table, const char *column)
{
    return database_number(db, 0, "SELECT 1 FROM pragma_table_info(?) WHERE name = ?", "tt", table,
                           column);
}

static const char *column_definition(enum shape shape, const struct column *column)
{
    if (shape_is_packed(shape))
        return "BLOB";
    if (column->type == COLUMN_NUMBER || column->type == COLUMN_PROTOCOL)
        return "INTEGER";
    if (column->type == COLUMN_ADDRESS)
        return "BLOB";
    return column->type == COLUMN_REAL ? "REAL DEFAULT 0" : "INTEGER DEFAULT 0";
}

static void show_column(const struct column *column, FILE *script)
{
    if (column_is_text(column))
        fprintf(script, ", (SELECT text FROM names WHERE id = r.%s) AS %s", column->name,
                column->name);
    else
        fprintf(script, ", %s", column->name);
}

/* The columns that it had stay in their places. */
static void renew_view(struct database *db, const char *view, const char *table, column_set added,
                       FILE *script)
{
    sqlite3_stmt *row = database_query(db, "SELECT name FROM pragma_table_info(?)", "t", view);

    fprintf(script, "DROP VIEW %s; CREATE VIEW %s AS SELECT time", view, view);
    while (database_next(db, row))
        for (const struct column *column = columns; column < columns + column_count; column++)
            if (!strcmp(column_stored_name(column), column_text(row, 0)))
                show_column(column, script);
    FOR_EACH_COLUMN (column, added)
        show_column(column, script);
    fprintf(script, " FROM %s AS r;", table);
}

static void complete_tier(struct database *db, enum unit unit, enum shape shape, FILE *script)
{
    const column_set kept = tier_columns(unit, shape);
    char stem[TIER_NAME_SIZE];
    char *view = memory_printf("%ss", tier_name(unit, shape, stem));
    char *table = memory_printf("%s_rows", view);
    column_set added = 0;

    if (database_has_table(db, table)) {
        FOR_EACH_COLUMN (column, kept) {
            if (has_column(db, table, column_stored_name(column)))
                continue;
            fprintf(script, "ALTER TABLE %s ADD COLUMN %s %s;", table, column_stored_name(column),
                    column_definition(shape, column));
            added |= column_bit_at(column->offset);
        }
    } else { /* a packed one, as the rest were in version 1 */
        fprintf(script, "CREATE TABLE %s (time INTEGER PRIMARY KEY, row_count INTEGER", table);
        FOR_EACH_COLUMN (column, kept)
            fprintf(script, ", %s BLOB", column_stored_name(column));
        fputs(");", script);
    }
    if (added && database_has_table(db, view))
        renew_view(db, view, table, added, script);
    free(view);
    free(table);
}

/* What a writer must run to have every tier and column; empty if it has them. */
static void complete_tables(struct database *db, FILE *script)
{
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        char *count = memory_printf("%s_count", shape_name(shape));

        if (!has_column(db, "commits", count))
            fprintf(script, "ALTER TABLE commits ADD COLUMN %s INTEGER NOT NULL DEFAULT 0;", count);
        for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
            if (unit_shapes(unit) & SQLITE_SHAPES & SHAPE(shape))
                complete_tier(db, unit, shape, script);
        free(count);
    }
}

/* What a reader of version 1 must run to see it as the present one. */
static void imitate_upgrade(FILE *script)
{
    fputs("CREATE TEMP TABLE " GAPS "CREATE TEMP TABLE commits AS SELECT *", script);
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        if (shape_is_packed(shape))
            fprintf(script, ", 0 AS %s_count", shape_name(shape));
    fputs(" FROM (" COMMITS_OF_VERSION_1 ");", script);
}

struct database *sqlite_open(const char *path, bool writes, struct error *err)
{
    static const struct schema schema = {upgrades, COUNT_OF(upgrades), .oldest_readable = 1};
    struct database *db = database_open(path, &schema, writes, err);
    char *text;
    size_t size;

    if (!db)
        return NULL;

    /* A reader's scans all see one moment. */
    if (!writes) {
        database_execute(db, "PRAGMA temp_store = MEMORY");
        database_begin(db);
    }

    FILE *script = memory_stream(&text, &size);

    if (writes)
        complete_tables(db, script);
    else if (!database_has_table(db, "commits"))
        imitate_upgrade(script);
    fclose(script);
    if (writes && size)
        database_begin(db);
    database_execute(db, text);
    free(text);
    if ((writes && size ? database_commit(db, err) : database_check(db, err)) == 0)
        return db;
    database_close(db);
    return NULL;
}
