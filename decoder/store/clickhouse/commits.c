/* The table that says which version of each minute and hour is read, and how many rows it has. */
#include <stdlib.h>

#include "decoder/store/clickhouse/internal.h"

_Static_assert(sizeof(struct commit) == 9 * sizeof(uint64_t), "a commit is its own RowBinary");

static int read_where(struct client *client, enum unit unit, const char *condition,
                      struct commit_list *list, struct error *err)
{
    *list = (struct commit_list){0};
    if (client_ask(client, (struct request){0}, err,
                   "SELECT * FROM commits WHERE unit = %d AND %s "
                   "ORDER BY period, revision DESC LIMIT 1 BY period",
                   unit, condition) < 0)
        return -1;
    list->count = client->response.body.size / sizeof *list->items;
    list->items = memory_alloc(list->count, sizeof *list->items);
    for (struct commit *commit = list->items; commit < list->items + list->count; commit++) {
        response_take(&client->response, commit, sizeof *commit);
        client->response.cut |= commit->unit != unit || commit->period < 0 ||
                                commit->period > TIME_MAX / NS_PER_SECOND || commit->revision < 0 ||
                                commit->revision > TIME_MAX;
    }
    if (client_check_response(client, err) == 0)
        return 0;
    list->count = 0;
    return -1;
}

int commits_read(struct client *client, enum unit unit, struct span span, struct commit_list *list,
                 struct error *err)
{
    char condition[128];

    snprintf(condition, sizeof condition, PERIODS_SQL, PERIODS_OF(span));
    return read_where(client, unit, condition, list, err);
}

int commits_read_revised(struct client *client, enum unit unit, struct span span,
                         struct commit_list *list, struct error *err)
{
    char condition[128];

    snprintf(condition, sizeof condition, "revision >= %" PRId64 " AND revision < %" PRId64,
             span.start_ns, span.end_ns);
    return read_where(client, unit, condition, list, err);
}

int commits_add_written(struct client *client, struct span span, struct span_set *written,
                        struct error *err)
{
    if (client_ask(client, (struct request){0}, err,
                   "SELECT intDiv(period, 3600) AS hour, "
                   "groupBitOr(bitShiftLeft(toUInt64(1), toUInt8(intDiv(period %% 3600, 60)))) "
                   "FROM commits WHERE unit = %d AND " PERIODS_SQL " GROUP BY hour ORDER BY hour",
                   UNIT_MINUTE, PERIODS_OF(span)) < 0)
        return -1;
    while (response_has_more(&client->response)) {
        const int64_t hour =
            (int64_t)(response_number(&client->response) % (TIME_MAX / NS_PER_HOUR));

        for (uint64_t left = response_number(&client->response); left; left &= left - 1) {
            const int64_t start_ns = hour * NS_PER_HOUR + __builtin_ctzll(left) * NS_PER_MINUTE;

            span_set_add(written, (struct span){start_ns, start_ns + NS_PER_MINUTE});
        }
    }
    return client_check_response(client, err);
}

int commits_write(struct client *client, const struct commit *commits, size_t count,
                  struct error *err)
{
    const struct buffer rows = {(char *)commits, count * sizeof *commits, 0};

    return client_ask(client, (struct request){.rows = &rows}, err,
                      "INSERT INTO commits%s FORMAT RowBinary", local_suffix(client));
}

int64_t commits_next_revision(const struct commit_list *list)
{
    /* Random, so that a retry never shares a version with the attempt that failed. */
    const int64_t step_ns = 1 + arc4random_uniform(NS_PER_MS);
    int64_t revision = time_now();

    for (size_t i = 0; i < list->count; i++)
        revision = MAX_OF(revision, list->items[i].revision + step_ns);
    return revision;
}

int commits_count_rows(struct client *client, struct commit *commits, size_t count,
                       struct error *err)
{
    const struct span span = span_hull(commit_span(commits), commit_span(&commits[count - 1]));
    const uint64_t seconds = (uint64_t)(unit_ns((enum unit)commits->unit) / NS_PER_SECOND);
    struct buffer sql = {0};

    for (enum level level = 0; level < LEVEL_COUNT; level++)
        if (clickhouse_tables[commits->unit][level])
            buffer_printf(&sql,
                          "%sSELECT toUInt64(%d), period, count() FROM %s WHERE " PERIODS_SQL
                          " AND version = %" PRId64 " GROUP BY period",
                          sql.size ? " UNION ALL " : "", level,
                          clickhouse_tables[commits->unit][level], PERIODS_OF(span),
                          commits->version);

    const int result = client_ask(client, (struct request){0}, err, "%s", sql.data);
    buffer_release(&sql);
    while (response_has_more(&client->response)) {
        const uint64_t level = response_number(&client->response);
        const uint64_t at =
            (response_number(&client->response) - (uint64_t)commits->period) / seconds;
        const uint64_t rows = response_number(&client->response);

        if (level < LEVEL_COUNT && at < count)
            commits[at].rows[level] = rows;
    }
    return result < 0 ? -1 : client_check_response(client, err);
}

void selection_add(struct selection *selection, const struct commit *commit, enum level level)
{
    buffer_put_number(&selection->versions, (uint64_t)commit->period);
    buffer_put_number(&selection->versions, (uint64_t)commit->version);
    selection->span = span_hull(selection->span, commit_span(commit));
    selection->rows += commit->rows[level];
}

int selection_verify(struct client *client, const char *table, const struct selection *selection,
                     struct error *err)
{
    if (client_ask(client, (struct request){.versions = &selection->versions}, err,
                   "SELECT count() FROM %s WHERE " WANTED_SQL, table,
                   PERIODS_OF(selection->span)) < 0)
        return -1;

    const uint64_t rows = response_number(&client->response);
    if (rows != selection->rows)
        return error_set(err,
                         "ClickHouse has %" PRIu64 " of the %" PRIu64 " rows written to %s.%s for "
                         "this time: if asking again does not help, a shard has lost data, which "
                         "serve --rebuild or export writes again",
                         rows, selection->rows, client->url->database, table);
    return 0;
}
