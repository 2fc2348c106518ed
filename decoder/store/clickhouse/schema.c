/*
 * The tables and views, in SQL that ClickHouse 18.16 and current ones both take. A writer adds
 * whichever tiers and columns a server lacks, and every step of that can be repeated.
 */
#include <pthread.h>

#include "decoder/store/clickhouse/internal.h"

/* Version 1 had fewer tiers, and its commits did not say which were written. */
enum { SCHEMA_VERSION = 2 };

struct table {
    char *name;
    const char *engine;
    struct buffer definitions; /* of its columns, each "name Type" and a NUL */
};

/* One server's database. */
struct place {
    struct client *client;
    struct request at;
    struct names *columns; /* "table.column" for all that it has */
};

static void define(struct table *table, const char *name, const char *type)
{
    buffer_printf(&table->definitions, "%s %s", name, type);
    table->definitions.size++;
}

/* Null is '', 4294967295 or an address of all ones. */
static const char *column_definition(const struct column *column)
{
    static const char *const types[] = {
        [COLUMN_NAME] = "String",
        [COLUMN_WORD] = "String",
        [COLUMN_NUMBER] = "UInt32 DEFAULT 4294967295",
        [COLUMN_PROTOCOL] = "UInt32 DEFAULT 4294967295",
        [COLUMN_ADDRESS] =
            "FixedString(16) DEFAULT toFixedString(unhex('ffffffffffffffffffffffffffffffff'), 16)",
        [COLUMN_FLAG] = "UInt8",
        [COLUMN_INTEGER] = "Int64",
        [COLUMN_AMOUNT] = "UInt64",
        [COLUMN_REAL] = "Float64",
    };

    return types[column->type];
}

static bool has(const struct place *place, const char *table, const char *column, size_t size)
{
    char *key = memory_printf("%s.%.*s", table, (int)size, column);
    const size_t known = names_count(place->columns);
    const bool found = names_add(place->columns, key) < known;

    free(key);
    return found;
}

static int read_columns(struct place *place, struct error *err)
{
    struct client *client = place->client;

    if (client_ask(client, place->at, err,
                   "SELECT concat(table, '.', name) FROM system.columns WHERE database = '%s'",
                   client->url->database) < 0)
        return -1;
    while (response_has_more(&client->response))
        response_name(&client->response, place->columns);
    return client_check_response(client, err);
}

/* Every table's first column is one that it has always had. */
static int complete_part(const struct place *place, const struct table *table, const char *name,
                         const char *engine, struct error *err)
{
    const char *first = table->definitions.data, *end = first + table->definitions.size;
    const bool exists = has(place, name, first, strcspn(first, " "));
    struct buffer sql = {0};

    for (const char *it = exists ? first + strlen(first) + 1 : first; it < end;
         it += strlen(it) + 1)
        if (!exists || !has(place, name, it, strcspn(it, " ")))
            buffer_printf(&sql, "%s%s%s", sql.size ? ", " : "", exists ? "ADD COLUMN " : "", it);

    int result = 0;

    if (!exists)
        result =
            client_ask(place->client, place->at, err,
                       "CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s", name, sql.data, engine);
    else if (sql.size)
        result = client_ask(place->client, place->at, err, "ALTER TABLE %s %s", name, sql.data);
    buffer_release(&sql);
    return result;
}

/* Releases the table. */
static int complete_table(const struct place *place, struct table *table, struct error *err)
{
    const struct store_url *url = place->client->url;
    char *local = memory_printf("%s%s", table->name, local_suffix(place->client));
    char *across = memory_printf("Distributed('%s', '%s', %s)", url->cluster, url->database, local);
    int result = complete_part(place, table, local, table->engine, err);

    if (result == 0 && *url->cluster)
        result = complete_part(place, table, table->name, across, err);
    free(local);
    free(across);
    free(table->name);
    buffer_release(&table->definitions);
    return result;
}

static void show_column(struct buffer *sql, const struct column *column)
{
    const char *name = column->name;

    if (column_is_text(column))
        buffer_printf(sql, ", nullIf(%s, '') AS %s", name, name);
    else if (column->type == COLUMN_NUMBER || column->type == COLUMN_PROTOCOL)
        buffer_printf(sql, ", nullIf(%s, 4294967295) AS %s", name, name);
    else if (column->type == COLUMN_ADDRESS)
        buffer_printf(sql,
                      ", nullIf(replaceRegexpOne(IPv6NumToString(%s), '^::ffff:([0-9]+[.])', "
                      "'\\\\1'), 'ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff') AS %s",
                      name, name);
    else
        buffer_printf(sql, ", %s", name);
}

static int complete_view(const struct place *place, enum unit unit, enum shape shape,
                         struct error *err)
{
    const char *database = place->client->url->database;
    char buffer[TIER_NAME_SIZE];
    const char *stem = tier_name(unit, shape, buffer);
    char *view = memory_printf("%ss", stem);
    struct buffer shown = {0};
    bool whole = true;
    int result = 0;

    FOR_EACH_COLUMN (column, columns_after_time(tier_columns(unit, shape))) {
        show_column(&shown, column);
        whole &= has(place, view, column->name, strlen(column->name));
    }
    if (!whole)
        result = client_ask(place->client, place->at, err, "DROP TABLE IF EXISTS %s", view);
    if (!whole && result == 0)
        result = client_ask(
            place->client, place->at, err,
            "CREATE VIEW IF NOT EXISTS %s AS SELECT intDiv(time_ns, 1000000000) AS time%s%s "
            "FROM `%s`.%s_rows WHERE (period, version) GLOBAL IN (SELECT period, "
            "argMax(version, revision) FROM `%s`.commits WHERE unit = %d GROUP BY period "
            "HAVING argMax(state, revision) = %d)",
            view, shape == SHAPE_FLOWS ? ", time_ns" : "", shown.data, database, stem, database,
            unit, COMMIT_WHOLE);
    buffer_release(&shown);
    free(view);
    return result;
}

static int complete_tier(const struct place *place, enum unit unit, enum shape shape,
                         struct error *err)
{
    char stem[TIER_NAME_SIZE];
    char *engine = memory_printf(
        "MergeTree PARTITION BY intDiv(period, 86400 * %d) ORDER BY (period, version)",
        unit_ns(unit) < NS_PER_HOUR ? 1 : 30);
    struct table table = {memory_printf("%s_rows", tier_name(unit, shape, stem)), engine, {0}};

    define(&table, "period", "Int64");
    define(&table, "version", "Int64");
    define(&table, "time_ns", "Int64");
    FOR_EACH_COLUMN (column, columns_after_time(tier_columns(unit, shape)))
        define(&table, column->name, column_definition(column));

    const int result = complete_table(place, &table, err);

    free(engine);
    return result == 0 && shape <= SHAPE_OWNERS ? complete_view(place, unit, shape, err) : result;
}

static int complete_commits(const struct place *place, struct error *err)
{
    static const char *const signed_columns[] = {"unit", "period", "version", "revision", "state"};
    struct table table = {
        memory_strdup("commits"), "ReplacingMergeTree(revision) ORDER BY (unit, period)", {0}};
    char name[TIER_NAME_SIZE];

    for (size_t i = 0; i < COUNT_OF(signed_columns); i++)
        define(&table, signed_columns[i], "Int64");
    define(&table, "source", "UInt64");
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++) {
        snprintf(name, sizeof name, "%s_count", shape_name(shape));
        define(&table, name, "UInt64");
    }
    define(&table, "shapes", "UInt64");
    return complete_table(place, &table, err);
}

/* Notes were once the only facts beside the shares, and their table keeps its name. */
static int complete_notes(const struct place *place, struct error *err)
{
    static const char *const definitions[][2] = {
        {"period", "Int64"},   {"version", "Int64"}, {"kind", "String"},
        {"link", "String"},    {"name", "String"},   {"text", "String"},
        {"start_ns", "Int64"}, {"end_ns", "Int64"},  {"figures", "Array(UInt64)"},
    };
    struct table table = {
        memory_strdup("facts"),
        "MergeTree PARTITION BY intDiv(period, 86400 * 366) ORDER BY (kind, period)",
        {0}};

    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        define(&table, definitions[i][0], definitions[i][1]);
    return complete_table(place, &table, err);
}

static int complete_tables(struct client *client, struct request at, struct error *err)
{
    struct place place = {client, at, names_new()};
    bool failed = read_columns(&place, err) < 0 || complete_commits(&place, err) < 0 ||
                  complete_notes(&place, err) < 0;

    for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
        for (enum shape shape = 0; !failed && shape < SHAPE_COUNT; shape++)
            failed =
                unit_shapes(unit) & SHAPE(shape) && complete_tier(&place, unit, shape, err) < 0;
    names_free(place.columns);
    return failed ? -1 : 0;
}

/* Gives the server's version, which is 0 if it has none yet. */
static int check_version(struct clickhouse_store *store, struct request at, struct error *err)
{
    struct client *client = &store->client;
    const char *server = client->url->servers[at.server];

    if (client_ask(client, at, err,
                   "SELECT max(version), countIf(cluster != '%s') FROM schema_versions",
                   client->url->cluster) < 0)
        return -1;

    const uint64_t version = response_number(&client->response),
                   others = response_number(&client->response);

    if (client_check_response(client, err) < 0)
        return -1;
    if (version > SCHEMA_VERSION)
        return error_set(err,
                         "%s/%s has schema version %" PRIu64 ", and this program knows up to %d: "
                         "upgrade it",
                         server, client->url->database, version, SCHEMA_VERSION);
    if (others && store->writes)
        return error_set(err,
                         "%s/%s was made with another ?cluster=, which its table schema_versions "
                         "names: write to it with that one",
                         server, client->url->database);
    return (int)version;
}

/* Even with IF NOT EXISTS, creating needs a right that an account may lack. */
static int complete_database(struct client *client, size_t server, struct error *err)
{
    const struct request at = {.server = server, .outside_database = true};
    const char *database = client->url->database;

    if (client_ask(client, at, err, "SELECT count() FROM system.databases WHERE name = '%s'",
                   database) < 0)
        return -1;

    const bool exists = response_number(&client->response);

    if (client_check_response(client, err) < 0)
        return -1;
    if (!exists && client_ask(client, at, err, "CREATE DATABASE IF NOT EXISTS `%s`", database) < 0)
        return error_wrap(err, "this account sees no database %s, and cannot create it", database);
    return 0;
}

static int prepare_server(struct clickhouse_store *store, size_t server, struct error *err)
{
    struct client *client = &store->client;
    const struct request at = {.server = server};

    if (complete_database(client, server, err) < 0 ||
        client_ask(client, at, err,
                   "CREATE TABLE IF NOT EXISTS schema_versions (version UInt64, cluster String) "
                   "ENGINE = MergeTree ORDER BY version") < 0)
        return -1;

    const int found = check_version(store, at, err);

    if (found < 0 || complete_tables(client, at, err) < 0)
        return -1;
    if (found == SCHEMA_VERSION)
        return 0;
    return client_ask(client, at, err,
                      "INSERT INTO schema_versions (version, cluster) VALUES (%d, '%s')",
                      SCHEMA_VERSION, client->url->cluster);
}

struct client *clickhouse_connect(struct store *base, struct error *err)
{
    /* Two that add the same column at once would make one of them fail. */
    static pthread_mutex_t preparing = PTHREAD_MUTEX_INITIALIZER;
    struct clickhouse_store *store = (struct clickhouse_store *)base;
    struct client *client = &store->client;
    int result = 0;

    /* After a failure the server may be a new one. */
    if (store->schema_version && !client->failed)
        return client;
    pthread_mutex_lock(&preparing);

    /* Readers go by the first server's version, so it comes last. */
    for (size_t left = client->url->server_count; store->writes && result == 0 && left; left--)
        result = prepare_server(store, left - 1, err);
    pthread_mutex_unlock(&preparing);
    if (result == 0)
        result = store->writes ? SCHEMA_VERSION : check_version(store, (struct request){0}, err);
    if (result < 0)
        return NULL;
    store->schema_version = (uint64_t)MAX_OF(result, 1);
    client->failed = false;
    return client;
}
