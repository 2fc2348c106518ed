/* The table that says which version of each period is read, and the removal of all the others. */
#include "decoder/store/clickhouse/internal.h"

#define COMMIT_COLUMNS "unit, period, version, revision, state, source"

enum { COMMITS_A_REMOVAL = 4000 /* the server takes 256 KB of SQL */ };

/* A commit of version 1 does not say. */
#define FIRST_SHAPES (SHAPE(SHAPE_FLOWS) | SHAPE(SHAPE_DETAILS) | SHAPE(SHAPE_OWNERS))

static int read_where(struct store *base, const char *condition, struct commit_list *list,
                      struct error *err)
{
    const struct clickhouse_store *store = (struct clickhouse_store *)base;
    struct client *client = clickhouse_connect(base, err);
    const bool is_first = store->schema_version == 1;
    struct buffer sql = {0};

    *list = (struct commit_list){0};
    if (!client)
        return -1;
    buffer_printf(&sql, "SELECT " COMMIT_COLUMNS ", %s", is_first ? "toUInt64(0) AS s" : "shapes");
    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        buffer_printf(&sql, ", %s%s_count",
                      is_first && !(FIRST_SHAPES & SHAPE(shape)) ? "toUInt64(0) AS " : "",
                      shape_name(shape));

    const int result = client_ask(client, (struct request){0}, err,
                                  "%s FROM commits WHERE unit < %d AND %s "
                                  "ORDER BY unit, period, revision DESC LIMIT 1 BY unit, period",
                                  sql.data, UNIT_COUNT, condition);

    buffer_release(&sql);
    list->count = client->response.body.size / sizeof *list->items;
    list->items = memory_alloc(list->count, sizeof *list->items);
    for (struct commit *commit = list->items; commit < list->items + list->count; commit++) {
        response_take(&client->response, commit, sizeof *commit);
        client->response.cut |= !commit_is_sound(commit);
        if (!commit->shapes && !client->response.cut)
            commit->shapes = FIRST_SHAPES & unit_shapes((enum unit)commit->unit);
    }
    if (result == 0 && client_check_response(client, err) == 0)
        return 0;
    list->count = 0;
    return -1;
}

int clickhouse_read_commits(struct store *store, struct span span, struct commit_list *list,
                            struct error *err)
{
    char condition[128];

    snprintf(condition, sizeof condition, PERIODS_SQL, PERIODS_OF(span));
    return read_where(store, condition, list, err);
}

int clickhouse_read_revised(struct store *store, int64_t since_ns, struct span_set *hours,
                            struct error *err)
{
    struct client *client = clickhouse_connect(store, err);

    if (!client || client_ask(client, (struct request){0}, err,
                              "SELECT DISTINCT intDiv(period, 3600) AS hour FROM commits "
                              "WHERE revision >= %" PRId64 " ORDER BY hour",
                              since_ns) < 0)
        return -1;
    while (response_has_more(&client->response)) {
        const int64_t start_ns =
            (int64_t)(response_number(&client->response) % (TIME_MAX / NS_PER_HOUR)) * NS_PER_HOUR;

        span_set_add(hours, (struct span){start_ns, start_ns + NS_PER_HOUR});
    }
    return client_check_response(client, err);
}

int clickhouse_write_commits(struct client *client, const struct commit_list *list,
                             struct error *err)
{
    const struct buffer rows = {(char *)list->items, list->count * sizeof *list->items, 0};
    char *counts = commit_count_columns();
    const int result =
        client_ask(client, (struct request){.rows = &rows}, err,
                   "INSERT INTO commits%s (" COMMIT_COLUMNS ", shapes, %s) FORMAT RowBinary",
                   local_suffix(client), counts);

    free(counts);
    return result;
}

/* Sweeping */

/* Rows of earlier versions, and of the current one too from that state on. Never of later ones. */
static void describe_garbage(struct buffer *sql, const struct commit *commits, size_t count,
                             enum commit_state gone_at)
{
    buffer_printf(sql, PERIODS_SQL " AND version < transform(period, CAST([",
                  PERIODS_OF(span_hull(commit_span(commits), commit_span(&commits[count - 1]))));
    for (size_t i = 0; i < count; i++)
        buffer_printf(sql, "%s%" PRId64, i ? "," : "", commits[i].period);
    buffer_printf(sql, "] AS Array(Int64)), CAST([");
    for (size_t i = 0; i < count; i++)
        buffer_printf(sql, "%s%" PRId64, i ? "," : "",
                      commits[i].version + (commits[i].state >= gone_at));
    buffer_printf(sql, "] AS Array(Int64)), toInt64(0))");
}

static int sweep_table(struct client *client, const char *table, struct commit_list list,
                       enum commit_state gone_at, struct error *err)
{
    const char *local = local_suffix(client);
    struct buffer garbage = {0};
    int result = 0;

    for (size_t at = 0; at < list.count; at += COMMITS_A_REMOVAL) {
        garbage.size = 0;
        describe_garbage(&garbage, list.items + at,
                         MIN_OF(list.count - at, (size_t)COMMITS_A_REMOVAL), gone_at);
        for (size_t i = 0; result == 0 && i < client->url->server_count; i++) {
            const struct request request = {.server = i};

            result = client_ask(client, request, err, "SELECT 1 FROM %s%s WHERE %s LIMIT 1", table,
                                local, garbage.data);
            if (response_has_more(&client->response))
                result = client_ask(client, request, err, "ALTER TABLE %s%s DELETE WHERE %s", table,
                                    local, garbage.data);
        }
    }
    buffer_release(&garbage);
    return result;
}

int clickhouse_sweep(struct store *store, struct span revised, struct error *err)
{
    struct client *client = &((struct clickhouse_store *)store)->client;
    char condition[128], stem[TIER_NAME_SIZE];
    struct commit_list list;

    snprintf(condition, sizeof condition, "revision >= %" PRId64 " AND revision < %" PRId64,
             revised.start_ns, revised.end_ns);

    int result = read_where(store, condition, &list, err);

    for (enum unit unit = 0; unit < UNIT_COUNT; unit++) {
        for (enum shape shape = 0; result == 0 && shape < SHAPE_COUNT; shape++) {
            char *table = memory_printf("%s_rows", tier_name(unit, shape, stem));

            if (unit_shapes(unit) & SHAPE(shape))
                result = sweep_table(client, table, commits_within(&list, unit, ALL_TIME),
                                     COMMIT_NOTES_ONLY, err);
            free(table);
        }
    }
    if (result == 0)
        result = sweep_table(client, "facts", commits_within(&list, UNIT_MINUTE, ALL_TIME),
                             COMMIT_GONE, err);
    free(list.items);
    return result;
}
