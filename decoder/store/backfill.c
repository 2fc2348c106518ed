#include "decoder/store/backfill.h"

#include "decoder/join/losses.h"
#include "decoder/store/upkeep.h"
#include "decoder/store/writer.h"

struct backfill {
    struct store *store;
    struct catalog *catalog;
    size_t input_warnings;
    bool overwrites;
    uint64_t flow_rows;
};

static struct span find_extent(const struct catalog *catalog, struct span range)
{
    struct span extent = catalog->probed;

    extent.start_ns = time_floor(extent.start_ns, MAX_OF(catalog->slot_ns, 1));
    for (size_t i = 0; i < catalog->counter_count; i++)
        extent = span_hull(
            extent, span_of_record(catalog->counters[i].time_ns, catalog->counters[i].time_ns));
    return span_round_out(span_intersect(extent, range), NS_PER_MINUTE);
}

static void add_probed_minutes(const struct catalog *catalog, struct span extent,
                               struct span_set *minutes)
{
    for (size_t i = 0; i < catalog->batch_count; i++) {
        const struct batch_header *header = &catalog->batches[i].header;
        const struct span span = {batch_interval_start_ns(header), header->end_ns};

        if (header->kind == SOURCE_PROBE)
            span_set_add(minutes, span_intersect(span_round_out(span, NS_PER_MINUTE), extent));
    }
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct span_set *hosted =
            &((struct catalog_link *)map_item(&catalog->links, i))->by_hosts;

        for (size_t k = 0; k < hosted->count; k++)
            span_set_add(minutes,
                         span_intersect(span_round_out(hosted->spans[k], NS_PER_MINUTE), extent));
    }
}

/* To the end of the first hour that has a batch, or less if its rows would be too many to hold. */
static struct span first_period(const struct catalog *catalog, struct span stretch)
{
    const size_t first = catalog_seek(catalog, stretch.start_ns);
    uint64_t bytes = 0;

    for (size_t i = first; i < catalog->batch_count; i++) {
        const int64_t start_ns = catalog->batches[i].header.start_ns;

        if (start_ns >= stretch.end_ns)
            break;
        bytes += catalog->batches[i].place.size;
        stretch.end_ns = MIN_OF(
            stretch.end_ns,
            time_ceil(start_ns + 1, bytes > WRITER_BATCH_BYTES ? NS_PER_MINUTE : NS_PER_HOUR));
    }
    return stretch;
}

static int write_period(struct backfill *backfill, struct span period, struct error *err)
{
    struct store *store = backfill->store;

    period.start_ns = MAX_OF(period.start_ns, period.end_ns - WRITER_PERIOD_MAX_NS);

    struct writer *writer = writer_new(store, period, backfill->catalog->names, err);
    int result = writer ? 0 : -1;

    if (result == 0 && !backfill->overwrites)
        result = writer_check_links(writer, store, backfill->catalog, err);
    if (result == 0)
        result = writer_join(writer, store, backfill->catalog, period, NULL, err);
    if (result == 0)
        result = writer_commit(writer, store, true, err);
    if (result == 0)
        backfill->flow_rows += writer_flow_rows(writer);
    writer_free(writer);
    return result;
}

/* A period is stored with its own warnings and those of the input, not those of other periods. */
static int write_apart(struct backfill *backfill, struct span period, struct error *err)
{
    struct catalog *catalog = backfill->catalog;
    struct warnings *all = catalog->warnings, own = {0};

    for (size_t i = 0; i < backfill->input_warnings; i++)
        warning_place(warnings_add(&own, all->items[i].kind, "%s", all->items[i].message),
                      all->items[i].link, all->items[i].span);
    catalog->warnings = &own;

    const int result = write_period(backfill, period, err);

    catalog->warnings = all;
    for (size_t i = 0; i < own.count; i++)
        warnings_add(all, own.items[i].kind, "%s", own.items[i].message);
    warnings_release(&own);
    return result;
}

int store_backfill(struct store *store, struct catalog *catalog, struct span range, bool overwrites,
                   uint64_t *flow_rows, struct error *err)
{
    const struct span extent = find_extent(catalog, range);
    const int64_t began_ns = time_now();
    struct backfill backfill = {store, catalog, catalog->warnings->count, overwrites, 0};
    struct span_set chosen = {0};

    if (!span_overlap(catalog->probed, range))
        losses_warn_of_no_data(catalog->warnings, catalog->probed);
    span_set_add(&chosen, extent);

    int result = store_remove_written(store, 0, &chosen, err);

    add_probed_minutes(catalog, extent, &chosen);
    while (result == 0 && chosen.count) {
        const struct span period = first_period(catalog, chosen.spans[0]);

        result = write_apart(&backfill, period, err);
        span_set_remove(&chosen, period);
    }
    span_set_release(&chosen);
    *flow_rows += backfill.flow_rows;
    return result < 0 ? result : store_tidy(store, began_ns, err);
}
