#include "decoder/store/clickhouse/clickhouse_store.h"

#include "decoder/store/clickhouse/internal.h"

static void close_store(struct store *base)
{
    struct clickhouse_store *store = (struct clickhouse_store *)base;

    for (size_t i = 0; i < store->client.url->server_count; i++)
        buffer_release(&store->flows[i]);
    free(store->flows);
    client_close(&store->client);
    free(store);
}

struct store *clickhouse_store_open(const struct store_url *url, const struct config *config,
                                    bool writes, struct error *err)
{
    static const struct store_ops ops = {
        .shapes = SHAPE(SHAPE_COUNT) - 1,
        .merges_rows = true,
        .is_shared = true,
        .read_commits = clickhouse_read_commits,
        .read_revised = clickhouse_read_revised,
        .read_rows = clickhouse_read_rows,
        .read_notes = clickhouse_read_notes,
        .write_flows = clickhouse_write_flows,
        .write = clickhouse_write,
        .sweep = clickhouse_sweep,
        .close = close_store,
    };
    struct clickhouse_store *store = memory_alloc(1, sizeof *store);

    *store = (struct clickhouse_store){.base.ops = &ops, .writes = writes};
    if (client_open(&store->client, url, config->store_netrc, err) < 0) {
        free(store);
        return NULL;
    }
    store->flows = memory_alloc(url->server_count, sizeof *store->flows);
    return &store->base;
}
