#include "decoder/input/host_time.h"

/* A running probe's latest batch may be on its way. A collector waits longer before it joins. */
#define ON_ITS_WAY_NS (12 * NS_PER_SECOND)

struct span host_time_allowed(const struct catalog *catalog)
{
    const int64_t now_ns = time_now();
    int64_t first_ns = TIME_MAX, awaited_ns = TIME_MAX;

    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind != SOURCE_PROBE)
            continue;
        first_ns = MIN_OF(first_ns, feed->known.start_ns);
        if (!feed->stopped && feed->known.end_ns + feed->interval_ns + ON_ITS_WAY_NS > now_ns)
            awaited_ns = MIN_OF(awaited_ns, feed->known.end_ns);
    }
    if (catalog->config->host_counts)
        return (struct span){0, awaited_ns};
    if (catalog->first_probed_ns)
        return (struct span){0,
                             time_floor(MIN_OF(first_ns, catalog->first_probed_ns), NS_PER_MINUTE)};
    return first_ns == TIME_MAX ? ALL_TIME : (struct span){0};
}

/*
 * The index of the link that a site's hosts send by, or -1. Hosts cannot know which of several
 * that is. What crosses no known link is put on the one without a name.
 */
static ptrdiff_t host_link_of_site(const struct catalog *catalog, name_id site)
{
    ptrdiff_t found = -1;

    for (size_t i = 0; site && i < catalog->links.count; i++) {
        if (((const struct catalog_link *)map_item(&catalog->links, i))->site != site)
            continue;
        if (found >= 0)
            return -1;
        found = (ptrdiff_t)i;
    }
    return found;
}

/* The probes' interval, even in a gap; else the agents', if a collector's joins keep that whole. */
static int64_t choose_slot_ns(const struct catalog *catalog)
{
    int64_t of_probes = 0, of_agents = 0;

    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);
        int64_t *slot_ns = feed->key.kind == SOURCE_PROBE ? &of_probes : &of_agents;

        if (feed->key.kind == SOURCE_PROBE && feed->interval_ns > 0)
            *slot_ns = common_interval_ns(*slot_ns ?: feed->interval_ns, feed->interval_ns);
        else if (feed->key.kind == SOURCE_AGENT && feed->interval_ns > 0)
            *slot_ns = HOST_SLOT_NS % feed->interval_ns
                           ? HOST_SLOT_NS
                           : common_interval_ns(*slot_ns ?: feed->interval_ns, feed->interval_ns);
    }
    return of_probes ?: of_agents ?: HOST_SLOT_NS;
}

/* Whether every pair of sites has a known link at one end. */
static bool all_sites_have_a_link(const struct catalog *catalog)
{
    const struct config *config = catalog->config;

    for (size_t i = SITE_EXTERNAL + 1; i < config->site_count; i++)
        if (host_link_of_site(catalog, names_add(catalog->names, config->sites[i].name)) < 0)
            return false;
    return config->site_map;
}

static void remove_probed_time(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        for (size_t k = 0; feed->key.kind == SOURCE_PROBE && k < feed->covered.count; k++)
            span_set_remove(
                &((struct catalog_link *)map_item(&catalog->links, feed->link))->by_hosts,
                span_round_out(feed->covered.spans[k], catalog->slot_ns));
    }
}

static void give_to_links(struct catalog *catalog, const struct span_set *heard)
{
    if (!all_sites_have_a_link(catalog))
        map_obtain(&catalog->links, &(name_id){NAME_NONE});
    for (size_t i = 0; i < catalog->links.count; i++) {
        struct catalog_link *link = map_item(&catalog->links, i);

        if (!link->name || host_link_of_site(catalog, link->site) >= 0)
            span_set_add_all(&link->by_hosts, heard);
    }
    remove_probed_time(catalog);
}

void host_time_settle(struct catalog *catalog)
{
    const int64_t slot_ns = catalog->slot_ns ?: choose_slot_ns(catalog);
    struct span allowed = host_time_allowed(catalog);
    struct span_set heard = {0}, busy = {0}, hosted = {0};

    allowed.end_ns = time_floor(allowed.end_ns, slot_ns);
    if (!span_length(allowed))
        return;

    /* So far `host_slots` has the time of text records, which is all that those cover. */
    span_set_add_common(&heard, &catalog->host_slots, allowed);
    for (size_t i = 0; i < heard.count; i++)
        span_set_add(&busy, span_round_out(heard.spans[i], slot_ns));
    for (size_t i = 0; i < catalog->batch_count; i++) {
        const struct stored_batch *batch = &catalog->batches[i];
        const struct span span = span_intersect(batch_span(batch), allowed);

        if (batch->header.kind != SOURCE_AGENT || !span_length(span))
            continue;
        span_set_add(&heard, span);
        if (batch->counts.sockets && span_length(span) <= HOST_COUNT_MAX_NS)
            span_set_add(&busy, span_round_out(span, slot_ns));
    }
    if (heard.count) {
        catalog->slot_ns = slot_ns;
        give_to_links(catalog, &heard);
    }
    for (size_t i = 0; i < catalog->links.count; i++) {
        const struct span_set *own =
            &((struct catalog_link *)map_item(&catalog->links, i))->by_hosts;

        catalog->probed = span_hull(catalog->probed, span_set_hull(own));
        for (size_t k = 0; k < own->count; k++)
            span_set_add(&hosted, span_round_out(own->spans[k], slot_ns));
    }
    span_set_keep(&busy, &hosted);
    span_set_release(&catalog->host_slots);
    catalog->host_slots = busy;
    span_set_release(&heard);
    span_set_release(&hosted);
}
