/*
 * The tables and views, in SQL that ClickHouse 18.16 and current ones both take. The text is spelt
 * out, not made from the dimensions, because a version never changes. Every step can be repeated.
 */
#include <stdlib.h>

#include "decoder/facts/rollup.h"
#include "decoder/store/clickhouse/internal.h"

enum { SCHEMA_VERSION = 1 };

/* In the order of `dimensions`. Null is '', 4294967295 or an address of all ones. */
#define OWNERS(TEXT) \
    TEXT(user)       \
    TEXT(team) TEXT(program) TEXT(service) TEXT(link) TEXT(direction) TEXT(basis) TEXT(reason)
/* clang-format off */
#define DETAILS(TEXT, NUMBER, tuple)                                                          \
    TEXT(user) TEXT(team) TEXT(program) TEXT(script) TEXT(job) TEXT(host) TEXT(service)       \
    TEXT(dataset) TEXT(peer_user) TEXT(peer_program) TEXT(peer_host) TEXT(src_site)           \
    TEXT(dst_site) TEXT(link) TEXT(direction) NUMBER(proto) tuple NUMBER(port) NUMBER(vlan)   \
    TEXT(basis) TEXT(reason)
#define FLOWS(TEXT, NUMBER, ADDRESS) \
    DETAILS(TEXT, NUMBER, ADDRESS(src) ADDRESS(dst) NUMBER(sport) NUMBER(dport))

#define TEXT_COLUMN(name) ", " #name " String"
#define NUMBER_COLUMN(name) ", " #name " UInt32"
#define ADDRESS_COLUMN(name) ", " #name " FixedString(16)"
#define ROW_COLUMNS                                                                              \
    "period Int64, version Int64, time_ns Int64, counted UInt8, bytes UInt64, ip_bytes UInt64, " \
    "packets UInt64, variance Float64"

#define TEXT_SHOWN(name) ", nullIf(" #name ", '') AS " #name
#define NUMBER_SHOWN(name) ", nullIf(" #name ", 4294967295) AS " #name
#define ADDRESS_SHOWN(name)                                                                      \
    ", nullIf(replaceRegexpOne(IPv6NumToString(" #name "), '^::ffff:([0-9]+[.])', '\\\\1'), "    \
    "'ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff') AS " #name

#define BY_DAYS(days) \
    "MergeTree PARTITION BY intDiv(period, 86400 * " #days ") ORDER BY (period, version)"

static const struct table {
    const char *name, *columns, *engine;
    const char *view, *shown; /* may be NULL */
    enum unit unit;
} tables[] = {
    {"commits",
     "unit Int64, period Int64, version Int64, revision Int64, state Int64, source UInt64, "
     "flow_count UInt64, detail_count UInt64, owner_count UInt64",
     .engine = "ReplacingMergeTree(revision) ORDER BY (unit, period)"},
    {"facts",
     "period Int64, version Int64, kind String, link String, name String, text String, "
     "start_ns Int64, end_ns Int64, figures Array(UInt64)",
     .engine = "MergeTree PARTITION BY intDiv(period, 86400 * 366) ORDER BY (kind, period)"},
    {"flow_rows", ROW_COLUMNS FLOWS(TEXT_COLUMN, NUMBER_COLUMN, ADDRESS_COLUMN), BY_DAYS(1),
     "flows", ", time_ns" FLOWS(TEXT_SHOWN, NUMBER_SHOWN, ADDRESS_SHOWN), UNIT_MINUTE},
    {"minute_rows", ROW_COLUMNS DETAILS(TEXT_COLUMN, NUMBER_COLUMN, ""), BY_DAYS(1),
     "minutes", DETAILS(TEXT_SHOWN, NUMBER_SHOWN, ""), UNIT_MINUTE},
    {"hour_rows", ROW_COLUMNS DETAILS(TEXT_COLUMN, NUMBER_COLUMN, ""), BY_DAYS(30),
     "hours", DETAILS(TEXT_SHOWN, NUMBER_SHOWN, ""), UNIT_HOUR},
    {"owner_minute_rows", ROW_COLUMNS OWNERS(TEXT_COLUMN), BY_DAYS(1),
     "owner_minutes", OWNERS(TEXT_SHOWN), UNIT_MINUTE},
    {"owner_hour_rows", ROW_COLUMNS OWNERS(TEXT_COLUMN), BY_DAYS(30),
     "owner_hours", OWNERS(TEXT_SHOWN), UNIT_HOUR},
};
/* clang-format on */

const char *const clickhouse_tables[UNIT_COUNT][LEVEL_COUNT] = {
    [UNIT_MINUTE] = {"flow_rows", "minute_rows", "owner_minute_rows"},
    [UNIT_HOUR] = {NULL, "hour_rows", "owner_hour_rows"},
};

dimension_set level_dimensions(enum level level)
{
    if (level == LEVEL_FLOWS)
        return ((dimension_set)1 << DIMENSION_COUNT) - 1 - DIMENSION_BIT(time_ns);
    return level == LEVEL_DETAILS ? rollup_details() : rollup_owners();
}

void sql_add_columns(struct buffer *sql, dimension_set set)
{
    buffer_printf(sql, "%s", "");
    for (size_t i = 0; i < DIMENSION_COUNT; i++)
        if (set >> i & 1)
            buffer_printf(sql, ", %s", dimensions[i].name);
}

static int create_table(struct client *client, struct request at, const struct table *table,
                        struct error *err)
{
    const char *database = client->url->database;

    if (client_ask(client, at, err, "CREATE TABLE IF NOT EXISTS %s%s (%s) ENGINE = %s", table->name,
                   local_suffix(client), table->columns, table->engine) < 0)
        return -1;
    if (*client->url->cluster &&
        client_ask(client, at, err,
                   "CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = Distributed('%s', '%s', %s_local)",
                   table->name, table->columns, client->url->cluster, database, table->name) < 0)
        return -1;
    if (!table->view)
        return 0;
    return client_ask(client, at, err,
                      "CREATE VIEW IF NOT EXISTS %s AS SELECT intDiv(time_ns, 1000000000) AS time"
                      "%s, counted, bytes, ip_bytes, packets, variance FROM `%s`.%s "
                      "WHERE (period, version) GLOBAL IN (SELECT period, argMax(version, revision) "
                      "FROM `%s`.commits WHERE unit = %d GROUP BY period "
                      "HAVING argMax(state, revision) = %d)",
                      table->view, table->shown, database, table->name, database, table->unit,
                      COMMIT_WHOLE);
}

/* Gives 1 if the server has the schema, and 0 if it has none. */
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
    return version == SCHEMA_VERSION;
}

static int create_schema(struct clickhouse_store *store, size_t server, struct error *err)
{
    struct client *client = &store->client;
    const struct request at = {.server = server};

    if (client_ask(client, (struct request){.server = server, .outside_database = true}, err,
                   "CREATE DATABASE IF NOT EXISTS `%s`", client->url->database) < 0 ||
        client_ask(client, at, err,
                   "CREATE TABLE IF NOT EXISTS schema_versions (version UInt64, cluster String) "
                   "ENGINE = MergeTree ORDER BY version") < 0)
        return -1;

    const int found = check_version(store, at, err);
    if (found)
        return found;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        if (create_table(client, at, &tables[i], err) < 0)
            return -1;
    return client_ask(client, at, err, "INSERT INTO schema_versions VALUES (%d, '%s')",
                      SCHEMA_VERSION, client->url->cluster);
}

int clickhouse_prepare(struct clickhouse_store *store, struct error *err)
{
    for (size_t i = 0; !store->ready && store->writes && i < store->client.url->server_count; i++)
        if (create_schema(store, i, err) < 0)
            return -1;
    if (!store->ready && !store->writes && check_version(store, (struct request){0}, err) < 0)
        return -1;
    store->ready = true;
    return 0;
}
