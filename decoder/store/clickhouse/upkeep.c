/*
 * Summing minutes into hours, letting old ones expire, and removing the rows that no commit names.
 * All of it follows from the commits alone, so any writer may do it, at any time, and again.
 */
#include <stdlib.h>

#include "decoder/store/clickhouse/internal.h"

/* An hour is summed once it has been over for this long. */
#define SETTLED_NS (2 * NS_PER_MINUTE)
#define BUDGET_NS (2 * NS_PER_SECOND)

/* A removal rewrites whole parts, so it is rare. It also leaves readers this long to finish. */
#define SWEEP_EVERY_NS (10 * NS_PER_MINUTE)

/* A revision is chosen before its write, and by another machine's clock. */
#define REVISION_LAG_NS NS_PER_HOUR

enum { COMMITS_A_REMOVAL = 4000 /* the server takes 256 KB of SQL */ };

/* One hour's commits. */
struct hour {
    struct commit_list minutes, summed;
};

static int hour_read(struct client *client, int64_t start_ns, struct hour *hour, struct error *err)
{
    const struct span span = {start_ns, start_ns + NS_PER_HOUR};

    *hour = (struct hour){0};
    if (commits_read(client, UNIT_MINUTE, span, &hour->minutes, err) < 0)
        return -1;
    return commits_read(client, UNIT_HOUR, span, &hour->summed, err);
}

static void hour_release(struct hour *hour)
{
    free(hour->minutes.items);
    free(hour->summed.items);
}

/* Hours */

static int sum_level(struct client *client, const struct hour *hour, const struct commit *commit,
                     enum level level, struct error *err)
{
    const char *from = clickhouse_tables[UNIT_MINUTE][level];
    struct selection minutes = {0};
    struct buffer columns = {0};

    for (size_t i = 0; i < hour->minutes.count; i++)
        selection_add(&minutes, &hour->minutes.items[i], level);
    sql_add_columns(&columns, level_dimensions(level));

    const struct request request = {
        .server = (size_t)(commit->period / 3600) % client->url->server_count,
        .versions = &minutes.versions,
    };
    int result = client_ask(client, request, err,
                            "INSERT INTO %s%s SELECT %" PRId64 ", %" PRId64 ", %" PRId64
                            ", counted, sum(bytes), sum(ip_bytes), sum(packets), sum(variance)%s "
                            "FROM %s WHERE " WANTED_SQL " GROUP BY counted%s",
                            clickhouse_tables[UNIT_HOUR][level], local_suffix(client),
                            commit->period, commit->version, commit_span(commit).start_ns,
                            columns.data, from, PERIODS_OF(minutes.span), columns.data);
    if (result == 0)
        result = selection_verify(client, from, &minutes, err);
    buffer_release(&minutes.versions);
    buffer_release(&columns);
    return result;
}

/* An hour that has lost minutes keeps the sum that it has, which is at least whole. */
static int sum_if_stale(struct client *client, int64_t start_ns, const struct hour *hour,
                        struct error *err)
{
    const int64_t version = commits_next_revision(&hour->summed);
    struct commit commit = {UNIT_HOUR, start_ns / NS_PER_SECOND, version, .revision = version};
    bool has_rows = false;

    for (size_t i = 0; i < hour->minutes.count; i++) {
        if (hour->minutes.items[i].state != COMMIT_WHOLE)
            return 0;
        commit.source += (uint64_t)hour->minutes.items[i].version;
        has_rows |= hour->minutes.items[i].rows[LEVEL_FLOWS] > 0;
    }
    if (hour->summed.count ? hour->summed.items->source == commit.source : !has_rows)
        return 0;
    if (sum_level(client, hour, &commit, LEVEL_DETAILS, err) < 0 ||
        sum_level(client, hour, &commit, LEVEL_OWNERS, err) < 0 ||
        commits_count_rows(client, &commit, 1, err) < 0)
        return -1;
    return commits_write(client, &commit, 1, err);
}

static int sum_hour(struct client *client, int64_t start_ns, struct error *err)
{
    struct hour hour;
    const int result = hour_read(client, start_ns, &hour, err) < 0
                           ? -1
                           : sum_if_stale(client, start_ns, &hour, err);

    hour_release(&hour);
    return result;
}

/* The starts of the hours within `span` whose minutes meet a condition, the latest first. */
static int find_hours(struct client *client, struct span span, const char *having,
                      struct response *found, struct error *err)
{
    const int result = client_ask(
        client, (struct request){0}, err,
        "SELECT hour * 3600000000000 FROM (SELECT unit, period, intDiv(period, 3600) AS hour, "
        "argMax(version, revision) AS v, argMax(state, revision) AS s, "
        "argMax(source, revision) AS made_of, argMax(flow_count, revision) AS flows FROM commits "
        "WHERE " PERIODS_SQL " GROUP BY unit, period) GROUP BY hour HAVING %s ORDER BY hour DESC",
        PERIODS_OF(span), having);

    *found = client->response;
    client->response = (struct response){0};
    return result;
}

#define STALE_SQL                                                                               \
    "maxIf(s, unit = 0) = 0 AND (sum(flows) > 0 OR max(unit) = 1) AND sumIf(toUInt64(v), unit " \
    "= 0) != sum(made_of)"

/* Collectors that share a store take its hours in turn too. */
static bool is_ours(const struct clickhouse_store *store, int64_t hour_ns)
{
    return turn_has(store->base.turn, hour_ns / NS_PER_HOUR);
}

static int sum_hours(struct clickhouse_store *store, const struct span_set *pending,
                     struct error *err)
{
    const int64_t deadline_ns = time_monotonic() + BUDGET_NS;
    const struct span settled = {0, time_floor(time_now() - SETTLED_NS, NS_PER_HOUR)};
    struct response hours;
    int result = find_hours(&store->client, settled, STALE_SQL, &hours, err);

    while (result == 0 && response_has_more(&hours) && time_monotonic() < deadline_ns) {
        const int64_t start_ns = (int64_t)(response_number(&hours) % TIME_MAX);

        if (is_ours(store, start_ns) &&
            !span_set_overlap(pending, (struct span){start_ns, start_ns + NS_PER_HOUR}))
            result = sum_hour(&store->client, start_ns, err);
    }
    buffer_release(&hours.body);
    return result;
}

/* Expiry */

static int set_state(struct client *client, struct commit_list *list, enum commit_state state,
                     struct error *err)
{
    const int64_t revision = commits_next_revision(list);

    for (size_t i = 0; i < list->count; i++) {
        list->items[i].state = state;
        list->items[i].revision = revision;
    }
    return list->count ? commits_write(client, list->items, list->count, err) : 0;
}

static int expire_hour(struct client *client, int64_t start_ns, enum commit_state state,
                       struct error *err)
{
    struct hour hour;
    const bool failed = hour_read(client, start_ns, &hour, err) < 0 ||
                        (state == COMMIT_GONE ? set_state(client, &hour.summed, state, err)
                                              : sum_if_stale(client, start_ns, &hour, err)) < 0 ||
                        set_state(client, &hour.minutes, state, err) < 0;

    hour_release(&hour);
    return failed ? -1 : 0;
}

/* An hour's minutes go together, and not while they may be joined again. */
static int expire(struct clickhouse_store *store, const struct span_set *held, int64_t before_ns,
                  enum commit_state state, struct error *err)
{
    const int64_t deadline_ns = time_monotonic() + BUDGET_NS;
    struct response hours;
    char due[128];

    snprintf(due, sizeof due, "maxIf(v, unit = 0) < %" PRId64 " AND minIf(s, unit = 0) < %d",
             before_ns, state);

    int result = find_hours(&store->client, ALL_TIME, due, &hours, err);
    while (result == 0 && response_has_more(&hours) && time_monotonic() < deadline_ns) {
        const int64_t start_ns = (int64_t)(response_number(&hours) % TIME_MAX);

        if (is_ours(store, start_ns) &&
            !span_set_overlap(held, (struct span){start_ns, start_ns + NS_PER_HOUR}))
            result = expire_hour(&store->client, start_ns, state, err);
    }
    buffer_release(&hours.body);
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

static int sweep_table(struct client *client, const char *table, const struct commit_list *list,
                       enum commit_state gone_at, struct error *err)
{
    const char *local = local_suffix(client);
    struct buffer garbage = {0};
    int result = 0;

    for (size_t at = 0; table && at < list->count; at += COMMITS_A_REMOVAL) {
        garbage.size = 0;
        describe_garbage(&garbage, list->items + at,
                         MIN_OF(list->count - at, (size_t)COMMITS_A_REMOVAL), gone_at);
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

static int sweep_unit(struct client *client, enum unit unit, const struct commit_list *list,
                      struct error *err)
{
    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (sweep_table(client, clickhouse_tables[unit][level], list, COMMIT_FACTS_ONLY, err) < 0)
            return -1;
    return unit == UNIT_MINUTE ? sweep_table(client, "facts", list, COMMIT_GONE, err) : 0;
}

/* After a start, it takes up from a while before the store's last change. */
static int find_first_sweep(struct clickhouse_store *store, struct error *err)
{
    if (store->swept_upto_ns)
        return 0;
    if (client_ask(&store->client, (struct request){0}, err, "SELECT max(revision) FROM commits") <
        0)
        return -1;

    const int64_t latest_ns = (int64_t)(response_number(&store->client.response) % TIME_MAX);
    store->swept_upto_ns = MIN_OF(latest_ns, time_now());
    return 0;
}

static int sweep(struct clickhouse_store *store, int64_t upto_ns, struct error *err)
{
    int result = find_first_sweep(store, err);

    for (enum unit unit = 0; result == 0 && unit < UNIT_COUNT; unit++) {
        const struct span revised = {store->swept_upto_ns - REVISION_LAG_NS, upto_ns};
        struct commit_list list;

        result = commits_read_revised(&store->client, unit, revised, &list, err);
        if (result == 0)
            result = sweep_unit(&store->client, unit, &list, err);
        free(list.items);
    }
    if (result == 0)
        store->swept_upto_ns = upto_ns;
    return result;
}

int clickhouse_upkeep(struct clickhouse_store *store, const struct store_upkeep *upkeep,
                      struct error *err)
{
    const struct config *config = upkeep->config;
    const int64_t every_ns = MIN_OF(SWEEP_EVERY_NS, config->keep_minutes_ns);

    if (sum_hours(store, upkeep->pending, err) < 0)
        return -1;
    if (time_monotonic() < store->next_sweep_ns)
        return 0;
    if (sweep(store, time_now() - every_ns, err) < 0 ||
        expire(store, upkeep->held, upkeep->now_ns - config->keep_minutes_ns, COMMIT_FACTS_ONLY,
               err) < 0 ||
        expire(store, upkeep->held,
               upkeep->now_ns - MAX_OF(config->keep_hours_ns, config->keep_minutes_ns), COMMIT_GONE,
               err) < 0)
        return -1;
    store->next_sweep_ns = time_monotonic() + every_ns;
    return 0;
}

int clickhouse_tidy(struct client *client, struct span span, struct error *err)
{
    struct response hours;

    span = span_round_out(span, NS_PER_HOUR);

    int result = find_hours(client, span, STALE_SQL, &hours, err);
    while (result == 0 && response_has_more(&hours))
        result = sum_hour(client, (int64_t)(response_number(&hours) % TIME_MAX), err);
    buffer_release(&hours.body);

    for (enum unit unit = 0; result == 0 && unit < UNIT_COUNT; unit++) {
        struct commit_list list;

        result = commits_read(client, unit, span, &list, err) < 0
                     ? -1
                     : sweep_unit(client, unit, &list, err);
        free(list.items);
    }
    return result;
}
