#include "decoder/join/payload.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "common/hash.h"

struct rate_change {
    struct rate_change_key {
        int64_t second;
        uint64_t timeline;
    } key;
    double bytes_per_second; /* the change; once finished, the rate from here on */
    double bytes_before;
};

struct timeline {
    struct service_route route;
    bool from_sockets;
    const struct rate_change *changes; /* once finished */
    size_t count;
};

struct socket_scan {
    struct payload *payload;
    const struct catalog *catalog;
    const struct accounts *accounts;
    const struct placer *placer;
    struct map seen;
};

void payload_init(struct payload *payload)
{
    *payload = (struct payload){
        .timelines = MAP_OF(struct timeline, route),
        .changes = MAP_OF(struct rate_change, key),
    };
}

void payload_release(struct payload *payload)
{
    map_release(&payload->timelines);
    map_release(&payload->changes);
}

static void spread(struct payload *payload, const struct timeline *timeline, struct span span,
                   double bytes)
{
    const uint64_t index = map_index(&payload->timelines, timeline);
    const int64_t first = span.start_ns / NS_PER_SECOND,
                  after = (span.end_ns - 1) / NS_PER_SECOND + 1;
    const double rate = bytes / (double)(after - first);
    struct rate_change *change;

    change = map_obtain(&payload->changes, &(struct rate_change_key){first, index});
    change->bytes_per_second += rate;
    change = map_obtain(&payload->changes, &(struct rate_change_key){after, index});
    change->bytes_per_second -= rate;
}

/* The owner rules, as far as a record can tell by itself. Both ends may be the service's. */
static bool would_pay(const struct catalog *catalog, const struct socket_record *socket)
{
    if (socket->role == ROLE_CLIENT ||
        (socket->role == ROLE_UNKNOWN && socket->local_port > socket->remote_port))
        return true;
    return !agent_addresses_find(&catalog->agent_addresses, &socket->remote, socket->start_ns);
}

static bool is_copy(struct socket_scan *scan, const struct socket_record *socket)
{
    return !map_add(&scan->seen, &(uint64_t){hash_bytes(socket, SOCKET_RECORD_CONTENT_SIZE, 0)});
}

static void add_socket(struct socket_scan *scan, const struct socket_record *socket,
                       name_id service)
{
    const struct placer *placer = scan->placer;
    const uint64_t moved[2] = {socket->sent, socket->received};
    struct span span = span_of_record(socket->start_ns, socket->end_ns);

    if (!placer->map || !(socket->flags & (SOCKET_HAS_SENT | SOCKET_HAS_RECEIVED))) {
        scan->payload->has_unweighed = true;
        return;
    }
    if (socket->end_ns == TIME_MAX)
        span = span_of_record(socket->start_ns, scan->catalog->probed.end_ns);

    const name_id sites[2] = {placer->site_names[site_map_find(placer->map, &socket->local)],
                              placer->site_names[site_map_find(placer->map, &socket->remote)]};
    for (int end = 0; end < 2; end++) {
        if (!moved[end])
            continue;

        struct timeline *timeline = map_obtain(
            &scan->payload->timelines, &(struct service_route){service, sites[end], sites[!end]});
        timeline->from_sockets = true;
        spread(scan->payload, timeline, span, (double)moved[end]);
    }
}

static void add_sockets(void *context, const struct socket_record *sockets, size_t count)
{
    struct socket_scan *scan = context;

    for (const struct socket_record *socket = sockets; socket < sockets + count; socket++) {
        const name_id service = accounts_find(scan->accounts, socket->user).service;

        if (service && would_pay(scan->catalog, socket) && !is_copy(scan, socket))
            add_socket(scan, socket, service);
    }
}

void payload_add_sockets(struct payload *payload, struct catalog *catalog,
                         const struct accounts *accounts, const struct placer *placer,
                         struct span span)
{
    struct socket_scan scan = {payload, catalog, accounts, placer, SET_OF(uint64_t)};
    const struct indexed_rows *rows;

    for (size_t cursor = 0; (rows = row_index_next(&catalog->sockets, &cursor, span));)
        catalog_read_sockets(catalog, rows, add_sockets, &scan);
    map_release(&scan.seen);
}

static void add_estimate(struct payload *payload, struct service_route route, struct span span,
                         double bytes)
{
    const struct timeline *timeline = map_obtain(&payload->timelines, &route);

    if (!timeline->from_sockets && bytes > 0)
        spread(payload, timeline, span, bytes);
}

static int compare_changes(const void *left, const void *right, void *unused)
{
    const struct rate_change_key *a = left, *b = right;

    (void)unused;
    return a->timeline != b->timeline ? COMPARE(a->timeline, b->timeline)
                                      : COMPARE(a->second, b->second);
}

void payload_add_shares(void *payload, const struct share *shares, size_t count)
{
    for (const struct share *share = shares; share < shares + count; share++) {
        const double header_bytes =
            (addr_is_ipv4(&share->src) ? 20 : 40) + (share->proto == IPPROTO_TCP ? 20 : 8);

        if (share->service && !share->returning)
            add_estimate(
                payload, (struct service_route){share->service, share->src_site, share->dst_site},
                share->active,
                (double)share->volume.ip_bytes - header_bytes * (double)share->volume.packets);
    }
}

void payload_finish(struct payload *payload)
{
    map_sort(&payload->changes, compare_changes, NULL);
    for (size_t i = 0; i < payload->changes.count; i++) {
        struct rate_change *change = map_item(&payload->changes, i);
        struct timeline *timeline = map_item(&payload->timelines, change->key.timeline);

        if (!timeline->count++) {
            timeline->changes = change;
            continue;
        }

        const struct rate_change *before = change - 1;
        change->bytes_before =
            before->bytes_before +
            before->bytes_per_second * (double)(change->key.second - before->key.second);
        change->bytes_per_second += before->bytes_per_second;
        if (change->bytes_per_second < before->bytes_per_second * 1e-9)
            change->bytes_per_second = 0; /* what rounding left of rates that all ended */
    }
}

static double bytes_before(const struct timeline *timeline, int64_t time_ns)
{
    size_t low = 0, high = timeline->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (timeline->changes[middle].key.second * NS_PER_SECOND > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    if (!low)
        return 0;

    const struct rate_change *change = &timeline->changes[low - 1];
    const int64_t since_ns = time_ns - change->key.second * NS_PER_SECOND;
    return change->bytes_before + change->bytes_per_second * (double)since_ns / NS_PER_SECOND;
}

double payload_within(const struct payload *payload, struct service_route route, struct span span)
{
    const struct timeline *timeline = map_find(&payload->timelines, &route);

    if (!timeline || !span_length(span))
        return 0;
    return bytes_before(timeline, span.end_ns) - bytes_before(timeline, span.start_ns);
}
