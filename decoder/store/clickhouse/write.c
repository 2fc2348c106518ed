/* Writing. Rows go straight to the shards, a period to each in turn, so a 200 means they are
 * stored. */
#include "decoder/store/clickhouse/internal.h"

enum { INSERT_BYTES = 32 << 20 };

static void put_row(struct buffer *rows, column_set kept, int64_t period_ns, int64_t version,
                    const void *row, const struct names *names)
{
    const int64_t time_ns = ((const struct share *)row)->time_ns;

    buffer_put_number(rows, (uint64_t)(time_floor(time_ns, period_ns) / NS_PER_SECOND));
    buffer_put_number(rows, (uint64_t)version);
    buffer_put_number(rows, (uint64_t)time_ns);
    FOR_EACH_COLUMN (column, kept) {
        const void *value = column_value(column, row);

        if (column->type == COLUMN_NAME)
            buffer_put_text(rows, names_text(names, *(const name_id *)value));
        else if (column->type == COLUMN_WORD)
            buffer_put_text(rows, column->words[*(const uint32_t *)value]);
        else
            buffer_put(rows, value, column_size(column));
    }
}

/* Empties `rows`, whatever comes of it. */
static int send_rows(struct client *client, size_t server, enum unit unit, enum shape shape,
                     struct buffer *rows, struct error *err)
{
    struct buffer named = {0};
    char stem[TIER_NAME_SIZE];
    int result = 0;

    FOR_EACH_COLUMN (column, columns_after_time(tier_columns(unit, shape)))
        buffer_printf(&named, ", %s", column->name);
    if (rows->size)
        result = client_ask(client, (struct request){.server = server, .rows = rows}, err,
                            "INSERT INTO %s_rows%s (period, version, time_ns%s) FORMAT RowBinary",
                            tier_name(unit, shape, stem), local_suffix(client), named.data);
    rows->size = 0;
    buffer_release(&named);
    return result;
}

/* A collector's own minutes go round all the shards, however many collectors there are. */
static size_t choose_shard(const struct clickhouse_store *store, enum unit unit, int64_t time_ns)
{
    const int64_t turns = unit == UNIT_MINUTE ? MAX_OF(store->base.turn.count, 1) : 1;

    return (size_t)(time_ns / unit_ns(unit) / turns) % store->client.url->server_count;
}

int clickhouse_write_flows(struct store *base, int64_t version, const struct share *shares,
                           size_t count, const struct names *names, struct error *err)
{
    struct clickhouse_store *store = (struct clickhouse_store *)base;
    const column_set kept = columns_after_time(shape_columns(SHAPE_FLOWS));
    const size_t servers = store->client.url->server_count;
    int result = 0;

    for (size_t i = 0; i < count; i++)
        put_row(&store->flows[choose_shard(store, UNIT_MINUTE, shares[i].time_ns)], kept,
                NS_PER_MINUTE, version, &shares[i], names);
    for (size_t i = 0; result == 0 && i < servers; i++)
        if (!count || store->flows[i].size >= INSERT_BYTES)
            result = send_rows(&store->client, i, UNIT_MINUTE, SHAPE_FLOWS, &store->flows[i], err);
    for (size_t i = 0; (result < 0 || !count) && i < servers; i++)
        buffer_release(&store->flows[i]);
    return result;
}

static int write_tier(struct clickhouse_store *store, const struct store_write *write,
                      enum shape shape, struct error *err)
{
    const struct commit *first = write->commits.items;
    const enum unit unit = (enum unit)first->unit;
    const column_set kept = columns_after_time(tier_columns(unit, shape));
    const size_t server = choose_shard(store, unit, commit_span(first).start_ns);
    const struct rollup *rollup = &write->rows[shape];
    struct buffer rows = {0};
    struct fact fact = {0};
    int result = 0;

    for (size_t i = 0; result == 0 && i < rollup->rows.count; i++) {
        rollup_get(rollup, i, &fact);
        put_row(&rows, kept, unit_ns(unit), first->version, &fact, write->names);
        if (rows.size >= INSERT_BYTES || i + 1 == rollup->rows.count)
            result = send_rows(&store->client, server, unit, shape, &rows, err);
    }
    buffer_release(&rows);
    return result;
}

/* Flows reach every server of the URL, so they show whether readers do. */
static int check_flows(struct client *client, const struct commit_list *commits, struct error *err)
{
    struct selection selection = {0};
    uint64_t written = 0;

    for (size_t i = 0; i < commits->count; i++) {
        selection_add(&selection, &commits->items[i]);
        written += commits->items[i].rows[SHAPE_FLOWS];
    }

    const int64_t found =
        written ? clickhouse_count_rows(client, UNIT_MINUTE, SHAPE_FLOWS, &selection, err) : 0;

    buffer_release(&selection.versions);
    if (found >= 0 && (uint64_t)found != written)
        return error_set(err,
                         "ClickHouse shows %" PRId64 " of the %" PRIu64 " rows just written: the "
                         "URL must list one server of each of the cluster's shards, and no other",
                         found, written);
    return found < 0 ? -1 : 0;
}

int clickhouse_write(struct store *base, const struct store_write *write, struct error *err)
{
    struct client *client = clickhouse_connect(base, err);
    const shape_set shapes = write->rows ? (shape_set)write->commits.items->shapes : 0;

    if (!client || (shapes & SHAPE(SHAPE_FLOWS) && check_flows(client, &write->commits, err) < 0))
        return -1;
    for (enum shape shape = SHAPE_DETAILS; shape < SHAPE_COUNT; shape++)
        if (shapes & SHAPE(shape) &&
            write_tier((struct clickhouse_store *)base, write, shape, err) < 0)
            return -1;
    if (clickhouse_write_notes(client, write, err) < 0)
        return -1;
    return clickhouse_write_commits(client, &write->commits, err);
}
