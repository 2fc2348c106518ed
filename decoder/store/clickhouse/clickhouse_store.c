#include "decoder/store/clickhouse/clickhouse_store.h"

#include <stdlib.h>

#include "common/log.h"
#include "decoder/join/losses.h"
#include "decoder/store/clickhouse/internal.h"

static struct clickhouse_store *store_of(struct store *store)
{
    return (struct clickhouse_store *)store;
}

/* After a failure the server may be a new one, so the schema is checked again. */
static int note_result(struct clickhouse_store *store, int result)
{
    store->ready &= result != -1;
    return result;
}

static int replace(struct store *base, struct catalog *catalog, struct span period,
                   struct error *err)
{
    struct clickhouse_store *store = store_of(base);
    uint64_t flow_rows = 0;

    if (clickhouse_prepare(store, err) < 0)
        return -1;

    /* Trying again would not help; the period comes up again if the link's batches do. */
    const int result =
        note_result(store, clickhouse_replace(store, catalog, period, &flow_rows, err));
    if (result != STORE_REFUSED)
        return result;
    log_warning("%s; several collectors need --turn and --forward", err->message);
    return 0;
}

static int upkeep(struct store *base, const struct store_upkeep *upkeep, struct error *err)
{
    struct clickhouse_store *store = store_of(base);

    if (clickhouse_prepare(store, err) < 0)
        return -1;
    return note_result(store, clickhouse_upkeep(store, upkeep, err));
}

/* It has the flows themselves. */
static int64_t grain_ns(const struct store *store, const struct scan *scan)
{
    (void)store, (void)scan;
    return 1;
}

static int scan_store(struct store *base, const struct scan *scan, struct catalog *catalog,
                      uint64_t rows_max, struct error *err)
{
    struct clickhouse_store *store = store_of(base);

    if (clickhouse_prepare(store, err) < 0)
        return -1;
    return clickhouse_scan(&store->client, scan, catalog, rows_max, err);
}

static int add_written(struct store *base, struct span range, struct span_set *written,
                       struct error *err)
{
    struct clickhouse_store *store = store_of(base);

    if (clickhouse_prepare(store, err) < 0)
        return -1;
    return note_result(store, commits_add_written(&store->client, range, written, err));
}

static void close_store(struct store *store)
{
    client_close(&store_of(store)->client);
    free(store);
}

struct store *clickhouse_store_open(const struct store_url *url, const struct config *config,
                                    bool writes, struct error *err)
{
    static const struct store_ops ops = {replace,    upkeep,      grain_ns,
                                         scan_store, close_store, add_written};
    struct clickhouse_store *store = memory_alloc(1, sizeof *store);

    *store = (struct clickhouse_store){.base.ops = &ops, .writes = writes};
    if (client_open(&store->client, url, config->store_netrc, err) == 0)
        return &store->base;
    free(store);
    return NULL;
}

/* Without a collector */

/* A minute that nobody has written may be one that a collector is behind with. */
static int warn_of_holes(struct store *store, const struct scan *scan, struct catalog *catalog,
                         struct error *err)
{
    struct span_set written = {0};
    const int result = add_written(store, ALL_TIME, &written, err);
    const struct span extent = span_set_hull(&written);
    const struct span asked = span_intersect(extent, scan->request.range);
    char length[TIME_TEXT_SIZE];

    if (result == 0 && span_set_overlap(&written, asked) < span_length(asked))
        warnings_add(
            catalog->warnings, WARNING_NOT_JOINED_YET,
            "no collector or export has written %s of this time to the store",
            duration_format(span_length(asked) - span_set_overlap(&written, asked), length));
    if (result == 0 && !span_length(join_covered_span(catalog, &scan->request)))
        losses_warn_of_no_data(catalog->warnings, extent);
    span_set_release(&written);
    return result;
}

static int scan_traffic(const struct traffic *traffic, const struct scan *scan, struct error *err)
{
    if (scan_store(traffic->context, scan, traffic->catalog, 0, err) < 0)
        return -1;
    catalog_order_counters(traffic->catalog);
    return scan->request.quiet ? 0 : warn_of_holes(traffic->context, scan, traffic->catalog, err);
}

struct traffic clickhouse_traffic(struct store *store, struct catalog *catalog)
{
    return (struct traffic){catalog, scan_traffic, store};
}

static int choose_minutes(struct store *store, const struct catalog *catalog, struct span extent,
                          struct span_set *chosen, struct error *err)
{
    struct span_set written = {0};
    const int result = add_written(store, extent, &written, err);

    span_set_add(chosen, extent);
    for (size_t i = 0; i < written.count; i++)
        span_set_remove(chosen, written.spans[i]);
    span_set_release(&written);
    for (size_t i = 0; i < catalog->batch_count; i++) {
        const struct batch_header *header = &catalog->batches[i].header;
        const struct span span = {batch_interval_start_ns(header), header->end_ns};

        if (header->kind == SOURCE_PROBE)
            span_set_add(chosen, span_intersect(span_round_out(span, NS_PER_MINUTE), extent));
    }
    return result;
}

/* To the end of the first hour that has a batch. */
static struct span first_period(const struct catalog *catalog, struct span stretch)
{
    const size_t at = catalog_seek(catalog, stretch.start_ns);

    if (at < catalog->batch_count)
        stretch.end_ns = MIN_OF(stretch.end_ns,
                                time_ceil(catalog->batches[at].header.start_ns + 1, NS_PER_HOUR));
    return stretch;
}

/* A period is stored with its own warnings and those of the input, not those of other periods. */
static int replace_apart(struct clickhouse_store *store, struct catalog *catalog,
                         size_t input_warnings, struct span period, uint64_t *flow_rows,
                         struct error *err)
{
    struct warnings *all = catalog->warnings, own = {0};

    for (size_t i = 0; i < input_warnings; i++)
        warning_place(warnings_add(&own, all->items[i].kind, "%s", all->items[i].message),
                      all->items[i].link, all->items[i].span);
    catalog->warnings = &own;

    const int result = clickhouse_replace(store, catalog, period, flow_rows, err);
    catalog->warnings = all;
    for (size_t i = 0; i < own.count; i++)
        if (own.items[i].kind != WARNING_NO_TRAFFIC_DATA)
            warnings_add(all, own.items[i].kind, "%s", own.items[i].message);
    warnings_release(&own);
    return result;
}

int clickhouse_backfill(struct store *base, struct catalog *catalog, struct span range,
                        bool overwrites, uint64_t *flow_rows, struct error *err)
{
    struct clickhouse_store *store = store_of(base);
    const size_t input_warnings = catalog->warnings->count;
    struct span extent = catalog->probed;
    struct span_set chosen = {0};

    store->overwrites = overwrites;
    extent.start_ns = time_floor(extent.start_ns, MAX_OF(catalog->slot_ns, 1));
    for (size_t i = 0; i < catalog->counter_count; i++)
        extent = span_hull(
            extent, span_of_record(catalog->counters[i].time_ns, catalog->counters[i].time_ns));
    extent = span_round_out(span_intersect(extent, range), NS_PER_MINUTE);
    if (!span_overlap(catalog->probed, range))
        losses_warn_of_no_data(catalog->warnings, catalog->probed);

    int result = choose_minutes(base, catalog, extent, &chosen, err);
    while (result == 0 && chosen.count) {
        const struct span period = first_period(catalog, chosen.spans[0]);

        result = replace_apart(store, catalog, input_warnings, period, flow_rows, err);
        span_set_remove(&chosen, period);
    }
    span_set_release(&chosen);
    return result < 0 ? result : clickhouse_tidy(&store->client, extent, err);
}
