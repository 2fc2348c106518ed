#include "decoder/store/store.h"

#include <stdlib.h>
#include <unistd.h>

#include "decoder/store/clickhouse/clickhouse_store.h"
#include "decoder/store/sqlite/sqlite_store.h"

struct store *store_open(const char *data_folder, const struct config *config, bool writes,
                         struct error *err)
{
    if (config->store.server_count)
        return clickhouse_store_open(&config->store, config, writes, err);
    return sqlite_store_open(data_folder, writes, err);
}

bool store_exists(const char *data_folder, const struct config *config)
{
    char *path = memory_printf("%s/" SQLITE_STORE_FILE, data_folder);
    const bool exists = config->store.server_count || access(path, F_OK) == 0;

    free(path);
    return exists;
}

int store_add_unwritten(struct store *store, struct span range, struct span_set *unwritten,
                        struct error *err)
{
    struct span_set written = {0};

    if (!store->ops->add_written || !span_length(range))
        return 0;
    range = span_round_out(range, NS_PER_MINUTE);

    const int result = store->ops->add_written(store, range, &written, err);
    for (size_t i = 0; i < written.count; range.start_ns = written.spans[i++].end_ns)
        span_set_add(unwritten, (struct span){range.start_ns, written.spans[i].start_ns});
    span_set_add(unwritten, range);
    span_set_release(&written);
    return result;
}

void store_close(struct store *store)
{
    if (store)
        store->ops->close(store);
}
