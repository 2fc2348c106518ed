#include "decoder/store/store.h"

#include <unistd.h>

#include "decoder/archive/database.h"
#include "decoder/store/clickhouse/clickhouse_store.h"
#include "decoder/store/sqlite/sqlite_store.h"

/* So many commits are a few megabytes. */
#define LOOK_NS (32 * NS_PER_DAY)

struct store *store_open(const char *data_folder, const struct config *config, bool writes,
                         struct error *err)
{
    if (config->store.server_count)
        return clickhouse_store_open(&config->store, config, writes, err);
    return sqlite_store_open(data_folder, writes, err);
}

bool store_exists(const char *data_folder, const struct config *config)
{
    char *path = memory_printf("%s/" ARCHIVE_ROLLUPS, data_folder);
    const bool exists = config->store.server_count || access(path, F_OK) == 0;

    free(path);
    return exists;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    span_set_release(&store->unchecked);
    map_release(&store->hour_ages);
    store->ops->close(store);
}

int store_remove_written(struct store *store, shape_set shapes, struct span_set *minutes,
                         struct error *err)
{
    struct span_set written = {0};
    int result = 0;

    for (int64_t from_ns = 0; result == 0 && span_set_seek(minutes, from_ns) < minutes->count;) {
        const int64_t start_ns =
            MAX_OF(from_ns, minutes->spans[span_set_seek(minutes, from_ns)].start_ns);
        struct commit_list list;

        from_ns = start_ns + LOOK_NS;
        result = store->ops->read_commits(store, (struct span){start_ns, from_ns}, &list, err);
        for (const struct commit *it = list.items; it < list.items + list.count; it++)
            if (it->unit == UNIT_MINUTE && (it->state != COMMIT_WHOLE || !(shapes & ~it->shapes)))
                span_set_add(&written, commit_span(it));
        free(list.items);
    }
    span_set_remove_all(minutes, &written);
    span_set_release(&written);
    return result;
}
