#include "decoder/join/join.h"

#include <stdlib.h>

#include "decoder/facts/readings.h"
#include "decoder/join/clock_match.h"
#include "decoder/join/host_flows.h"
#include "decoder/join/losses.h"
#include "decoder/join/observers.h"
#include "decoder/join/owners.h"
#include "decoder/join/services.h"
#include "decoder/join/tallies.h"
#include "decoder/join/transfers.h"
#include "decoder/join/unreadable.h"

/*
 * What the shares from one end of a flow have in common with those of the flow before. Flows are
 * sorted by server, so it seldom changes.
 */
struct crossing {
    struct share share;
    uint8_t by_mac;
    bool placed, wanted;
};

struct join {
    struct catalog *catalog;
    const struct scan *scan;
    struct placer placer;
    struct observers *observers; /* NULL where every link counts and nothing is warned of */
    struct owners owners;
    struct services services;
    struct transfers transfers;
    struct host_flows host_flows;
    bool passes_on; /* there is usage, so shares go through the services */
    struct share_stream owned, passed_on;

    /* What the shares are made into, where the scan wants it */
    struct tallies tallies;
    struct readings readings;
    struct handshakes handshakes;
    struct unreadable unreadable;

    /* The current batch */
    const struct loaded_batch *loaded;
    struct span interval;
    int64_t reach_ns;
    uint32_t link_index;
    const struct catalog_link *link;
    struct crossing crossings[2];
};

static bool counts_here(struct join *join, const struct share *share)
{
    if (join->scan->scope == SCOPE_EACH_LINK)
        return true;
    if (share->measured_by == MEASURED_BY_HOST)
        return host_flows_counted_link(&join->host_flows, share->src_site, share->dst_site) ==
               join->link_index;
    return observers_count(join->observers, join->link_index, share->src_site, share->dst_site,
                           share->direction);
}

/* Says where the traffic crossed; false if nobody asked for this copy of it. */
static bool place_share(struct join *join, struct share *share, name_id src_site, name_id dst_site,
                        enum direction by_mac)
{
    share->bundle = join->link->bundle;
    share->measured_by = join->loaded->header.measured_by;
    share->src_site = src_site;
    share->dst_site = dst_site;
    share->direction = direction_at(join->link->site, src_site, dst_site, by_mac);
    share->counted = counts_here(join, share);
    return share->counted || join->scan->scope != SCOPE_COUNTED_ONCE;
}

static bool wants_tallies(const struct scan *scan)
{
    return scan_wants(scan, FACT_LOAD) || scan_wants(scan, FACT_TALLY);
}

static void report_tally(struct join *join, const struct tally *tally)
{
    if (wants_tallies(join->scan) && tally->volume.packets)
        tallies_add_other(&join->tallies, tally);
}

static void join_tally(struct join *join, const struct tally *tally)
{
    struct share share = share_of_interval(join->link->name, join->interval.start_ns);

    share.volume = tally->volume;
    share.active = join->interval;
    share.reason = REASON_OVERFLOW;
    if (tally->kind != TALLY_OVERFLOW)
        report_tally(join, tally);
    else if (place_share(join, &share, tally->src_site, tally->dst_site, tally->direction))
        share_stream_add(&join->owned, &share);
}

/* As place_share. */
static bool place_crossing(struct join *join, struct crossing *crossing, name_id src_site,
                           name_id dst_site, enum direction by_mac)
{
    if (!crossing->placed || crossing->share.src_site != src_site ||
        crossing->share.dst_site != dst_site || crossing->by_mac != by_mac) {
        crossing->wanted = place_share(join, &crossing->share, src_site, dst_site, by_mac);
        crossing->by_mac = by_mac;
        crossing->placed = true;
    }
    return crossing->wanted;
}

/* As place_share. Multicast counts at each site that it comes into, and only failing that
 * elsewhere. */
static bool place_feed(struct join *join, struct crossing *crossing, const struct flow *flow,
                       const struct placement *place, int end)
{
    const enum direction by_mac = join->loaded->paths[flow->path].direction[end];
    struct share *share = &crossing->share;

    crossing->placed = false;
    share->src_site = place->sites[end];
    share->dst_site = place->sites[!end];
    share->direction = direction_at(join->link->site, share->src_site, share->dst_site, by_mac);
    if (join->scan->scope == SCOPE_EACH_LINK ||
        (place->from_afar && share->direction == DIRECTION_IN))
        share->counted = true;
    else if (observers_saw_feed_arrive(join->observers, &flow->addr[end], &flow->addr[!end]))
        share->counted = false;
    else
        share->counted =
            place->from_afar || observers_count(join->observers, join->link_index, share->src_site,
                                                share->dst_site, share->direction);
    return share->counted || join->scan->scope != SCOPE_COUNTED_ONCE;
}

static void join_flow(struct join *join, const struct flow *flow, uint32_t hash)
{
    const struct flow_path *path = &join->loaded->paths[flow->path];
    const struct span active = span_hull(flow_side_span(&flow->side[0], join->interval.start_ns),
                                         flow_side_span(&flow->side[1], join->interval.start_ns));
    const struct placement place = placer_place(&join->placer, flow, path, join->link->site);
    const name_id *sites = place.sites;
    bool judged = false;

#pragma GCC unroll 2
    for (int end = 0; end < 2; end++) {
        const struct flow_side *side = &flow->side[end];
        struct crossing *crossing = &join->crossings[end];

        if (place.is_local) {
            report_tally(join, &(struct tally){.volume = side->volume,
                                               .kind = TALLY_LOCAL,
                                               .direction = path->direction[end]});
            continue;
        }
        if (!side->volume.packets ||
            !(place.group_end < 0
                  ? place_crossing(join, crossing, sites[end], sites[!end], path->direction[end])
                  : place_feed(join, crossing, flow, &place, end)))
            continue;
        if (join->scan->skips_owners) {
            share_set_flow(share_stream_add(&join->owned, &crossing->share), flow, path, end);
            continue;
        }
        if (!judged)
            owners_judge(&join->owners,
                         &(struct flow_match){flow, hash, active, join->interval, join->reach_ns,
                                              place.group_end, join->link->site,
                                              crossing->share.direction});
        judged = true;

        struct share *share = share_stream_add(&join->owned, &crossing->share);

        share_set_flow(share, flow, path, end);
        share->port = flow->port[place.group_end < 0 ? !join->owners.client : place.group_end];
        share->src_is_own = end == join->owners.own_end;
        if (join->scan->wants_tcp)
            transfers_measure(&join->transfers, end, join->interval, share);
        owners_charge(&join->owners, end, share);
    }
}

/* In stages, so that a burst's cache misses in the index overlap. */
static void join_flows(struct join *join, const struct flow *flows, size_t count)
{
    const struct socket_index *index = &join->owners.index;
    uint32_t hashes[FLOW_BURST] = {0};

    for (size_t i = 0; index->count && i < count; i++) {
        const struct flow *flow = &flows[i];

        hashes[i] = tuple_hash(&flow->addr[0], flow->port[0], &flow->addr[1], flow->port[1]);
    }
    if (index->count)
        socket_index_prefetch(index, hashes, count);
    for (size_t i = 0; i < count; i++)
        join_flow(join, &flows[i], hashes[i]);
}

static void enter_batch(struct join *join, const struct loaded_batch *loaded, uint32_t link_index)
{
    const struct catalog *catalog = join->catalog;
    const int64_t start_ns = batch_interval_start_ns(&loaded->header);

    join->loaded = loaded;
    join->interval = (struct span){start_ns, start_ns + loaded->header.interval_ns};
    join->reach_ns = MAX_OF(catalog->config->clock_skew_ns, batch_spread_ns(&loaded->header));
    join->link_index = link_index;
    join->link = map_item(&catalog->links, link_index);
    join->crossings[0] = join->crossings[1] =
        (struct crossing){.share = share_of_interval(join->link->name, start_ns)};
}

static void join_batch(struct join *join, struct stored_batch *batch)
{
    struct catalog *catalog = join->catalog;
    const struct loaded_batch *loaded = catalog_load(catalog, batch);
    struct flow flows[FLOW_BURST];
    size_t count;

    if (!loaded)
        return;
    enter_batch(join, loaded, catalog_feed(catalog, batch)->link);

    const bool is_unreadable =
        unreadable_add_batch(&join->unreadable, &batch->header, join->loaded);

    if (wants_tallies(join->scan))
        tallies_begin(&join->tallies, &batch->header, is_unreadable);
    for (size_t i = 0; i < join->loaded->counts.tallies; i++)
        join_tally(join, &join->loaded->tallies[i]);
    while ((count = batch_reader_flows(catalog->reader, flows, FLOW_BURST)))
        join_flows(join, flows, count);
    share_stream_flush(&join->owned);
    if (wants_tallies(join->scan))
        tallies_finish(&join->tallies);
}

/* As if a probe on the link had written a batch of them. */
static void join_hosts_on(struct join *join, uint32_t link_index, struct span slot)
{
    /* Without a link's site to go by, directions are the host's own. */
    static const struct flow_path paths[] = {
        {.vlan = VLAN_NONE}, {.vlan = VLAN_NONE, .direction = {DIRECTION_OUT, DIRECTION_IN}}};
    const struct catalog_link *link = map_item(&join->catalog->links, link_index);
    struct host_flows *flows = &join->host_flows;
    struct loaded_batch batch = {
        .header = {.measured_by = MEASURED_BY_HOST,
                   .link = link->name,
                   .start_ns = slot.start_ns,
                   .end_ns = slot.end_ns,
                   .interval_ns = span_length(slot)},
        .paths = paths,
    };

    enter_batch(join, &batch, link_index);
    if (wants_tallies(join->scan))
        tallies_begin(&join->tallies, &batch.header, false);
    for (struct host_flow *it = flows->items; it && it < flows->items + flows->count; it++) {
        if (!host_flow_crosses(flows, it, link_index))
            continue;
        it->flow.path = !link->site && it->is_one_ended;
        batch.header.bytes += it->flow.side[0].volume.bytes + it->flow.side[1].volume.bytes;
        batch.header.frames += it->flow.side[0].volume.packets + it->flow.side[1].volume.packets;
        join_flow(join, &it->flow, it->hash);
    }
    share_stream_flush(&join->owned);
    if (wants_tallies(join->scan))
        tallies_finish(&join->tallies);
    join->loaded = NULL;
}

static void join_hosts(struct join *join, struct span slot)
{
    const struct catalog *catalog = join->catalog;

    if (join->scan->skips_owners)
        socket_index_advance(&join->owners.index, span_widen(slot, catalog->config->clock_skew_ns));
    host_flows_gather(&join->host_flows, &join->owners.index, slot);
    for (uint32_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);

        if (span_set_overlap(&link->by_hosts, slot) && scan_wants_link(join->scan, link->name))
            join_hosts_on(join, i, slot);
    }
}

static void enter_slot(struct join *join, struct span slot)
{
    if (!join->scan->skips_owners)
        socket_index_advance(&join->owners.index,
                             span_widen(slot, MAX_OF(join->catalog->config->clock_skew_ns,
                                                     join->catalog->spread_ns)));
    if (join->scan->wants_tcp)
        transfers_enter_slot(&join->transfers, slot);
    if (join->observers)
        observers_enter_slot(join->observers, slot);
    if (join->passes_on)
        services_enter_slot(&join->services, slot);
}

static bool wants_readings(const struct scan *scan)
{
    return scan_wants(scan, FACT_MOVER) || scan_wants(scan, FACT_SUSPECT);
}

static void leave_slot(struct join *join)
{
    if (join->scan->wants_tcp)
        transfers_add_flowless(&join->transfers);
    readings_flush(&join->readings);
    handshakes_match_near(&join->handshakes, &join->owners.index);
    handshakes_flush(&join->handshakes, scan_sink(join->scan));
}

static void on_shares(void *context, const struct share *shares, size_t count)
{
    struct join *join = context;
    const struct scan *scan = join->scan;

    if (scan_wants(scan, FACT_SHARE) && !join->readings.gives_shares)
        scan->shares(scan->context, shares, count);
    /* Those of connections without a flow come on their own, and are of no batch. */
    if (wants_tallies(scan) && !join->transfers.giving_flowless)
        tallies_add_shares(&join->tallies, shares, count);
    if (wants_readings(scan))
        readings_add(&join->readings, shares, count);
    if (scan_wants(scan, FACT_HANDSHAKE))
        handshakes_note(&join->handshakes, join->catalog, shares, count);
}

static struct join *join_new(struct catalog *catalog, const struct scan *scan,
                             struct unmatched *unmatched)
{
    struct join *join = memory_alloc(1, sizeof *join);

    join->catalog = catalog;
    join->scan = scan;
    join->placer = placer_make(catalog);
    join->owned.deliver = join->passed_on.deliver = on_shares;
    join->owned.context = join->passed_on.context = join;
    if (scan->scope != SCOPE_EACH_LINK || !scan->quiet)
        join->observers = observers_new(catalog, &join->placer, unmatched);
    owners_init(&join->owners, catalog, &join->owned, unmatched);
    services_init(&join->services, catalog, &join->owners.accounts, &join->placer,
                  &join->passed_on);
    join->transfers =
        (struct transfers){.scan = scan, .owners = &join->owners, .placer = &join->placer};
    host_flows_init(&join->host_flows, catalog, &join->placer);
    tallies_init(&join->tallies, catalog, scan);
    readings_init(&join->readings, scan, catalog);
    handshakes_init(&join->handshakes, true);
    unreadable_init(&join->unreadable, catalog);
    return join;
}

static void join_free(struct join *join)
{
    unreadable_release(&join->unreadable);
    handshakes_release(&join->handshakes);
    readings_release(&join->readings);
    host_flows_release(&join->host_flows);
    tallies_release(&join->tallies);
    transfers_release(&join->transfers);
    services_release(&join->services);
    owners_release(&join->owners);
    observers_free(join->observers);
    free(join->placer.site_names);
    free(join);
}

static bool counts_in_range(const struct scan *scan, const struct stored_batch *batch)
{
    return batch->header.kind == SOURCE_PROBE && !batch->passed_over &&
           span_holds(scan->range, batch_interval_start_ns(&batch->header));
}

static bool wants_batch(const struct scan *scan, const struct stored_batch *batch)
{
    return counts_in_range(scan, batch) && scan_wants_link(scan, batch->header.link);
}

/*
 * Through the slots that have a probe's batch or hosts' counts. A dead mirror may leave none of its
 * own, so the observers look at those of every link.
 */
static void walk(struct join *join)
{
    struct catalog *catalog = join->catalog;
    const struct scan *scan = join->scan;
    const size_t after = catalog_seek(catalog, scan->range.end_ns + catalog->slot_ns);
    size_t at = catalog_seek(catalog, scan->range.start_ns);
    struct span slot = {.end_ns = scan->range.start_ns};

    while (!cancellation_has_come(scan->cancellation)) {
        const int64_t of_hosts_ns = host_flows_next_slot(catalog, slot.end_ns);

        while (at < after &&
               !(join->observers ? counts_in_range : wants_batch)(scan, &catalog->batches[at]))
            at++;
        slot.start_ns = of_hosts_ns < scan->range.end_ns ? of_hosts_ns : TIME_MAX;
        if (at < after)
            slot.start_ns = MIN_OF(
                slot.start_ns, time_floor(catalog->batches[at].header.start_ns, catalog->slot_ns));
        if (slot.start_ns == TIME_MAX)
            break;
        slot.end_ns = slot.start_ns + catalog->slot_ns;
        enter_slot(join, slot);
        for (; at < after && catalog->batches[at].header.start_ns < slot.end_ns; at++)
            if (wants_batch(scan, &catalog->batches[at]) &&
                !cancellation_has_come(scan->cancellation))
                join_batch(join, &catalog->batches[at]);
        if (slot.start_ns == of_hosts_ns)
            join_hosts(join, slot);
        leave_slot(join);
    }
}

/* Looks ahead, over the whole span of the usage records, for what the services themselves moved. */
static void prepare_services(struct join *join, struct span usage_span)
{
    struct payload *payload = &join->services.payload;

    payload_add_sockets(payload, join->catalog, &join->owners.accounts, &join->placer, usage_span);
    if (payload->has_unweighed) {
        const struct scan scan = {
            .range = {time_floor(usage_span.start_ns, join->catalog->slot_ns), usage_span.end_ns},
            .wanted = WANT(FACT_SHARE),
            .scope = SCOPE_COUNTED_ONCE,
            .shares = payload_add_shares,
            .context = payload,
        };
        struct join *ahead = join_new(join->catalog, &scan, NULL);

        walk(ahead);
        join_free(ahead);
    }
    payload_finish(payload);
    join->passes_on = true;
    join->owned.deliver = services_pass_on;
    join->owned.context = &join->services;
}

static void join_range(struct catalog *catalog, const struct scan *scan,
                       struct unmatched *unmatched)
{
    const struct span usage_span = services_usage_span(catalog, scan->range);
    struct join *join = join_new(catalog, scan, unmatched);

    if (span_length(usage_span) && !scan->skips_owners && catalog->slot_ns)
        prepare_services(join, usage_span);
    walk(join);
    if (!scan->quiet)
        losses_warn(catalog, scan);
    if (!scan->quiet)
        unreadable_warn(&join->unreadable);
    if (!scan->quiet && join->observers)
        observers_warn(join->observers, scan);
    join_free(join);
}

/* Damage makes a gap, which matters to a comparison with the counters before the sums begin. */
static void find_damage(struct catalog *catalog, const struct scan *scan)
{
    for (size_t i = 0; catalog->counter_count && i < catalog->batch_count; i++)
        if (wants_batch(scan, &catalog->batches[i]))
            catalog_load(catalog, &catalog->batches[i]);
}

int join_run(struct catalog *catalog, const struct scan *scan, struct unmatched *unmatched,
             struct error *err)
{
    if (scan->wanted & ~WANT(FACT_HEALTH))
        join_range(catalog, scan, unmatched);
    else if (scan->wants_counters)
        find_damage(catalog, scan);
    if (scan_wants(scan, FACT_HEALTH))
        losses_give_health(catalog, scan);
    if (cancellation_check(scan->cancellation, err) < 0)
        return -1;
    return catalog_check(catalog, err);
}

static int scan_catalog(const struct traffic *traffic, const struct scan *scan, struct error *err)
{
    return join_run(traffic->catalog, scan, NULL, err);
}

static void match_in_catalog(const struct traffic *traffic, struct handshakes *handshakes)
{
    handshakes_match_far(handshakes, 1, traffic->catalog);
}

struct traffic traffic_of_catalog(struct catalog *catalog)
{
    return (struct traffic){catalog, scan_catalog, match_in_catalog, NULL, NULL};
}
