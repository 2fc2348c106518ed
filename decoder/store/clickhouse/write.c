/*
 * Writing a period. Flows go straight to the shards, a minute to each in turn, so that a 200 means
 * that they are stored. Each shard sums its own into the minutes' rollups.
 */
#include <stdlib.h>

#include "decoder/store/clickhouse/internal.h"

enum { INSERT_BYTES = 32 << 20 };

/*
 * Only silence comes in periods of more than an hour. Every minute takes a row, so the decades
 * after a batch from a probe without a clock stay unwritten; answers about them say so.
 */
#define SILENCE_MAX_NS (32 * NS_PER_DAY)

struct shard {
    struct buffer rows; /* not sent yet */
    bool has_flows;
};

struct writing {
    struct client *client;
    const struct names *names;
    struct span period;
    struct turn turn; /* only its minutes of the period are written */
    int64_t version;
    struct shard *shards;
    uint64_t flow_rows;
    int result;
    struct error *err;

    /* Each name as RowBinary, made once; `place` is by id, and 0 until then. */
    struct buffer encoded;
    struct encoded_name {
        size_t start, size;
    } * places;
    size_t place_count;
};

static void put_name(struct writing *writing, struct buffer *rows, name_id name)
{
    if (name >= writing->place_count) {
        const size_t count = 2 * names_count(writing->names);

        writing->places = memory_resize(writing->places, count, sizeof *writing->places);
        memset(writing->places + writing->place_count, 0,
               (count - writing->place_count) * sizeof *writing->places);
        writing->place_count = count;
    }

    struct encoded_name *place = &writing->places[name];
    if (!place->size) {
        place->start = writing->encoded.size;
        buffer_put_text(&writing->encoded, names_text(writing->names, name));
        place->size = writing->encoded.size - place->start;
    }
    buffer_put(rows, writing->encoded.data + place->start, place->size);
}

static void put_share(struct writing *writing, struct buffer *rows, const struct share *share)
{
    _Static_assert(sizeof share->volume == 4 * sizeof(uint64_t), "a volume is its own RowBinary");

    buffer_put_number(rows, (uint64_t)(share->time_ns / NS_PER_MINUTE * 60));
    buffer_put_number(rows, (uint64_t)writing->version);
    buffer_put_number(rows, (uint64_t)share->time_ns);
    buffer_put(rows, &share->counted, 1);
    buffer_put(rows, &share->volume, sizeof share->volume);
    for (const struct dimension *column = dimensions; column < dimensions + DIMENSION_COUNT;
         column++) {
        const void *value = dimension_value(column, share);

        if (column->type == DIMENSION_NAME)
            put_name(writing, rows, *(const name_id *)value);
        else if (column->type == DIMENSION_WORD)
            buffer_put_text(rows, column->words[*(const uint32_t *)value]);
        else if (column->type == DIMENSION_ADDRESS)
            buffer_put(rows, value, sizeof(struct addr));
        else if (column->type != DIMENSION_TIME)
            buffer_put(rows, value, sizeof(uint32_t));
    }
}

static void send_flows(struct writing *writing, size_t server)
{
    struct shard *shard = &writing->shards[server];

    if (writing->result == 0 && shard->rows.size)
        writing->result = client_ask(
            writing->client, (struct request){.server = server, .rows = &shard->rows}, writing->err,
            "INSERT INTO flow_rows%s FORMAT RowBinary", local_suffix(writing->client));
    shard->has_flows |= shard->rows.size > 0;
    shard->rows.size = 0;
}

/* A collector's own minutes go round all the shards, however many collectors there are. */
static size_t choose_shard(const struct writing *writing, int64_t time_ns)
{
    return (size_t)(time_ns / NS_PER_MINUTE / MAX_OF(writing->turn.count, 1)) %
           writing->client->url->server_count;
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct writing *writing = context;

    for (size_t i = 0; i < count && writing->result == 0; i++) {
        const size_t server = choose_shard(writing, shares[i].time_ns);

        put_share(writing, &writing->shards[server].rows, &shares[i]);
        if (writing->shards[server].rows.size >= INSERT_BYTES)
            send_flows(writing, server);
    }
    writing->flow_rows += count;
}

static int sum_minutes(const struct writing *writing, size_t server, enum level level)
{
    const char *local = local_suffix(writing->client);
    struct buffer columns = {0};

    sql_add_columns(&columns, level_dimensions(level));

    const int result = client_ask(
        writing->client, (struct request){.server = server}, writing->err,
        "INSERT INTO %s%s SELECT period, version, period * 1000000000, counted, sum(bytes), "
        "sum(ip_bytes), sum(packets), sum(variance)%s FROM %s%s WHERE " PERIODS_SQL
        " AND version = %" PRId64 " GROUP BY period, version, counted%s",
        clickhouse_tables[UNIT_MINUTE][level], local, columns.data,
        clickhouse_tables[UNIT_MINUTE][level - 1], local, PERIODS_OF(writing->period),
        writing->version, columns.data);
    buffer_release(&columns);
    return result;
}

static int write_rows(struct writing *writing, struct catalog *catalog)
{
    struct join_request request = {
        .scope = JOIN_BOTH, .partial = true, .shares = on_shares, .context = writing};

    for (struct span left = writing->period;
         writing->result == 0 &&
         span_length(request.range = turn_first_within(writing->turn, left));
         left.start_ns = request.range.end_ns)
        if (join_run(catalog, &request, writing->err) < 0)
            return -1;
    for (size_t i = 0; i < writing->client->url->server_count; i++) {
        send_flows(writing, i);
        if (writing->result < 0 ||
            (writing->shards[i].has_flows && (sum_minutes(writing, i, LEVEL_DETAILS) < 0 ||
                                              sum_minutes(writing, i, LEVEL_OWNERS) < 0)))
            return -1;
    }
    return 0;
}

/* They lie beside the commits, so that neither is there without the other. */
static int write_facts(const struct writing *writing, const struct catalog *catalog)
{
    struct buffer rows = {0};
    int result = 0;

    clickhouse_encode_facts(&rows, catalog, writing->period, writing->turn, writing->version);
    if (rows.size)
        result = client_ask(writing->client, (struct request){.rows = &rows}, writing->err,
                            "INSERT INTO facts%s FORMAT RowBinary", local_suffix(writing->client));
    buffer_release(&rows);
    return result;
}

/* Empty minutes too: that is how their old rows go, and how readers know that they were joined. */
static int commit(const struct writing *writing)
{
    const size_t count = (size_t)(span_length(writing->period) / NS_PER_MINUTE);
    struct commit *commits = memory_alloc(count, sizeof *commits);
    uint64_t found = 0;
    size_t own = 0;

    for (size_t i = 0; i < count; i++)
        commits[i] = (struct commit){
            .unit = UNIT_MINUTE,
            .period = writing->period.start_ns / NS_PER_SECOND + 60 * (int64_t)i,
            .version = writing->version,
            .revision = writing->version,
        };

    int result =
        writing->flow_rows ? commits_count_rows(writing->client, commits, count, writing->err) : 0;
    for (size_t i = 0; i < count; i++) {
        found += commits[i].rows[LEVEL_FLOWS];
        if (turn_has(writing->turn, commits[i].period / 60))
            commits[own++] = commits[i];
    }
    if (result == 0 && found != writing->flow_rows)
        result = error_set(writing->err,
                           "ClickHouse shows %" PRIu64 " of the %" PRIu64 " rows just written: the "
                           "URL must list one server of each of the cluster's shards, and no other",
                           found, writing->flow_rows);
    if (result == 0)
        result = commits_write(writing->client, commits, own, writing->err);
    free(commits);
    return result;
}

static bool covers_link(const struct catalog *catalog, name_id link, struct span period)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_PROBE && feed->key.name == link &&
            span_set_overlap(&feed->covered, period))
            return true;
    }
    return false;
}

/* Another writer may have had batches of a link that this one lacks. Drops others' minutes from
 * `old`. */
static int refuse_to_lose_links(struct clickhouse_store *store, const struct catalog *catalog,
                                struct span period, struct commit_list *old, struct error *err)
{
    struct catalog *stored = catalog_new(catalog->config, catalog->names, catalog->warnings);
    const struct scan scan = {.request = {.range = period, .quiet = true}, .step_ns = STEP_ANY};
    char time[TIME_TEXT_SIZE];
    size_t own = 0;

    for (size_t i = 0; i < old->count; i++)
        if (turn_has(store->base.turn, old->items[i].period / 60))
            old->items[own++] = old->items[i];
    old->count = own;

    int result = clickhouse_read_facts(&store->client, &scan, old, stored, err);
    for (size_t i = 0; result == 0 && i < stored->feeds.count; i++) {
        const struct feed *feed = map_item(&stored->feeds, i);

        if (covers_link(catalog, feed->key.name, period))
            continue;
        error_format(err,
                     "the store has link %s at %s and these batches do not, so that time is left "
                     "as it is: whoever writes a minute needs all its batches",
                     names_text(catalog->names, feed->key.name) ?: "(unnamed)",
                     time_format(feed->known.start_ns, time));
        result = STORE_REFUSED;
    }
    catalog_free(stored);
    return result;
}

int clickhouse_replace(struct clickhouse_store *store, struct catalog *catalog, struct span period,
                       uint64_t *flow_rows, struct error *err)
{
    struct client *client = &store->client;
    struct commit_list old;

    period.start_ns = MAX_OF(period.start_ns, period.end_ns - SILENCE_MAX_NS);

    int result = commits_read(client, UNIT_MINUTE, period, &old, err);
    const int64_t version = commits_next_revision(&old);

    if (result == 0 && !store->overwrites)
        result = refuse_to_lose_links(store, catalog, period, &old, err);
    free(old.items);
    if (result < 0)
        return result;

    struct writing writing = {
        .client = client,
        .names = catalog->names,
        .period = period,
        .turn = store->base.turn,
        .version = version,
        .shards = memory_alloc(client->url->server_count, sizeof *writing.shards),
        .err = err,
    };

    result = write_rows(&writing, catalog) < 0 || write_facts(&writing, catalog) < 0
                 ? -1
                 : commit(&writing);

    *flow_rows += writing.flow_rows;
    for (size_t i = 0; i < client->url->server_count; i++)
        buffer_release(&writing.shards[i].rows);
    buffer_release(&writing.encoded);
    free(writing.shards);
    free(writing.places);
    return result;
}
