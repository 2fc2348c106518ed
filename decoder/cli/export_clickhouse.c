#include "decoder/cli/export_clickhouse.h"

#include <inttypes.h>

#include "common/log.h"
#include "decoder/store/backfill.h"
#include "decoder/store/clickhouse/clickhouse_store.h"

/* A minute is replaced whole, so a part of one would take the place of all of it. */
static int check_whole_minutes(const struct query *query, struct error *err)
{
    if (query->where_count)
        return error_set(err, "it replaces whole minutes, and so takes no --where");
    if (query->range.start_ns % NS_PER_MINUTE || query->range.end_ns % NS_PER_MINUTE)
        return error_set(err, "it replaces whole minutes, which --since and --until must be");
    return 0;
}

enum exit_status export_to_clickhouse(struct invocation *invocation, const char *target,
                                      bool overwrites, struct error *err)
{
    struct store_url url = {0};
    uint64_t rows = 0;

    if (check_whole_minutes(&invocation->query, err) < 0 ||
        store_url_parse(target, &url, err) < 0) {
        error_prepend(err, "--clickhouse");
        return EXIT_USAGE;
    }

    struct store *store = clickhouse_store_open(&url, invocation->config, true, err);
    const int result = store ? store_backfill(store, invocation->catalog, invocation->query.range,
                                              overwrites, &rows, err)
                             : -1;
    if (result == 0)
        log_info("wrote %" PRIu64 " rows of flows to %s", rows, target);
    else if (result == STORE_REFUSED)
        error_prepend(err, "stopped, for want of --overwrite");
    store_close(store);
    store_url_release(&url);
    return result == 0 ? EXIT_DONE : EXIT_FAILED;
}
