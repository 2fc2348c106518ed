#include "decoder/input/precedence.h"

/* What one kind of source has of a link. */
struct witness {
    struct span_set covered, flawed, busy; /* in whole slots */
};

static void add_slots(struct span_set *slots, const struct span_set *set, int64_t slot_ns)
{
    for (size_t i = 0; i < set->count; i++)
        span_set_add(slots, span_round_out(set->spans[i], slot_ns));
}

static void add_feed(struct witness *witness, const struct feed *feed, int64_t slot_ns)
{
    struct span_set covered = {0}, absent = {0};

    add_slots(&covered, &feed->covered, slot_ns);
    span_set_add(&absent,
                 span_round_out((struct span){feed->known.start_ns,
                                              feed->known.end_ns + AGENT_ADDRESS_HORIZON_NS},
                                slot_ns));
    span_set_remove_all(&absent, &covered);
    span_set_add_all(&witness->covered, &covered);
    span_set_add_all(&witness->flawed, &absent);
    add_slots(&witness->flawed, &feed->gaps, slot_ns);
    add_slots(&witness->flawed, &feed->lossy, slot_ns);
    span_set_release(&covered);
    span_set_release(&absent);
}

static bool is_of_link(const struct feed *feed, uint32_t link)
{
    return feed->key.kind == SOURCE_PROBE && feed->link == link;
}

static void add_busy_time(struct witness *witnesses, const struct catalog *catalog, uint32_t link)
{
    for (size_t i = 0; i < catalog->batch_count; i++) {
        const struct stored_batch *batch = &catalog->batches[i];
        const struct feed *feed = catalog_feed(catalog, batch);

        if (is_of_link(feed, link) && batch->header.frames)
            span_set_add(&witnesses[feed->measured_by].busy,
                         span_round_out(batch_span(batch), catalog->slot_ns));
    }
}

/* A mirror that shows no frame at all, in a slot or beside it, while the router counts, is dead. */
static void add_dead_time(struct witness *probe, const struct witness *export, int64_t slot_ns)
{
    struct span_set dead = {0};

    span_set_add_all(&dead, &export->busy);
    for (size_t i = 0; i < probe->busy.count; i++)
        span_set_remove(&dead, span_widen(probe->busy.spans[i], slot_ns));
    span_set_add_all(&probe->flawed, &dead);
    span_set_release(&dead);
}

/* Where the exports are sound and the probe is not, or where the probe has nothing. */
static struct span_set find_time_of_exports(const struct witness *probe,
                                            const struct witness *export)
{
    struct span_set time = {0}, alone = {0};

    span_set_add_all(&time, &export->covered);
    span_set_remove_all(&time, &export->flawed);
    span_set_keep(&time, &probe->flawed);
    span_set_add_all(&alone, &export->covered);
    span_set_remove_all(&alone, &probe->covered);
    span_set_add_all(&time, &alone);
    span_set_release(&alone);
    return time;
}

static void settle_link(struct catalog *catalog, uint32_t link)
{
    struct witness witnesses[MEASURED_BY_EXPORT + 1] = {0};
    struct witness *probe = &witnesses[MEASURED_BY_PROBE], *export = &witnesses[MEASURED_BY_EXPORT];
    struct feed *const feeds = map_item(&catalog->feeds, 0);

    for (struct feed *feed = feeds; feed < feeds + catalog->feeds.count; feed++)
        if (is_of_link(feed, link))
            add_feed(&witnesses[feed->measured_by], feed, catalog->slot_ns);
    add_busy_time(witnesses, catalog, link);
    add_dead_time(probe, export, catalog->slot_ns);

    struct span_set of_exports = find_time_of_exports(probe, export);

    span_set_remove_all(&probe->covered, &of_exports);
    for (struct feed *feed = feeds; feed < feeds + catalog->feeds.count; feed++)
        if (is_of_link(feed, link))
            span_set_add_all(&feed->passed_over, feed->measured_by ? &probe->covered : &of_exports);

    span_set_release(&of_exports);
    for (size_t i = 0; i < COUNT_OF(witnesses); i++) {
        span_set_release(&witnesses[i].covered);
        span_set_release(&witnesses[i].flawed);
        span_set_release(&witnesses[i].busy);
    }
}

void precedence_settle(struct catalog *catalog)
{
    for (uint32_t i = 0; catalog->slot_ns && i < catalog->links.count; i++)
        if (((struct catalog_link *)map_item(&catalog->links, i))->witnesses ==
            (1 << MEASURED_BY_PROBE | 1 << MEASURED_BY_EXPORT))
            settle_link(catalog, i);

    for (size_t i = 0; i < catalog->batch_count; i++) {
        struct stored_batch *batch = &catalog->batches[i];
        const int64_t start_ns = batch->header.start_ns;

        batch->passed_over = span_set_overlap(&catalog_feed(catalog, batch)->passed_over,
                                              (struct span){start_ns, start_ns + 1});
        if (!batch->passed_over)
            catalog->spread_ns = MAX_OF(catalog->spread_ns, batch_spread_ns(&batch->header));
    }
}
