#include "decoder/join/transfers.h"

#include <netinet/in.h>
#include <stdlib.h>

void transfers_release(struct transfers *transfers)
{
    free(transfers->taken);
}

void transfers_enter_slot(struct transfers *transfers, struct span slot)
{
    free(transfers->taken);
    transfers->taken = memory_alloc(transfers->owners->index.count, sizeof *transfers->taken);
    transfers->slot = slot;
}

static bool *taken_flag(const struct transfers *transfers, const struct socket_record *record)
{
    _Static_assert(offsetof(struct indexed_socket, record) == 0, "a record leads to its place");

    return &transfers
                ->taken[(const struct indexed_socket *)record - transfers->owners->index.sockets];
}

/* A record that is still open waited for as long as it says. */
static struct span health_span(const struct socket_record *record)
{
    const int64_t waited_ns = (int64_t)tcp_times_total_ms(&record->tcp) * NS_PER_MS;

    return span_of_record(record->start_ns, record->end_ns == TIME_MAX
                                                ? record->start_ns + waited_ns
                                                : record->end_ns);
}

/* By the host's clock, whatever its skew, so that each part of a record counts in one interval. */
static void add_within(struct tcp_sums *sum, const struct socket_record *record,
                       struct span interval)
{
    const struct span span = health_span(record), inside = span_intersect(span, interval);
    const struct tcp_sums whole = tcp_sums_of_record(record);
    const double length = (double)span_length(span);

    if (!span_length(inside))
        return;

    const struct tcp_sums part =
        tcp_sums_part(&whole, (double)(inside.start_ns - span.start_ns) / length,
                      (double)(inside.end_ns - span.start_ns) / length);

    tcp_sums_add(sum, &part);
}

/* Returns whether any of the records knows the sender's health. */
static bool take_records(struct transfers *transfers, const struct holders *senders,
                         struct span interval, bool again, struct tcp_sums *sum)
{
    bool is_known = false;

    for (size_t i = 0; i < senders->match_count; i++) {
        const struct socket_record *record = senders->matches[i];
        const bool is_copy =
            i > 0 && !memcmp(senders->matches[i - 1], record, SOCKET_RECORD_CONTENT_SIZE);
        bool *taken = taken_flag(transfers, record);

        if (!(record->flags & SOCKET_HAS_HEALTH))
            continue;
        if (!is_copy && (again || !*taken))
            add_within(sum, record, interval);
        is_known = *taken = true;
    }
    return is_known;
}

/* By what either end counted; without that, by the size of the packets. */
static bool has_payload(const struct owners *owners, int sender, const struct volume *volume)
{
    for (int end = 0; end < 2; end++)
        for (size_t i = 0; i < owners->ends[end].count; i++)
            if (owners->ends[end].items[i].moved[sender] > 0)
                return true;
    return !volume_is_bare(volume);
}

void transfers_measure(struct transfers *transfers, int sender, struct span interval,
                       struct share *share)
{
    if (share->proto == IPPROTO_TCP &&
        !take_records(transfers, &transfers->owners->ends[sender], interval, true, &share->tcp) &&
        has_payload(transfers->owners, sender, &share->volume))
        share->tcp.wait_us[TCP_UNKNOWN] = (uint64_t)span_length(share->active) / 1000;
}

/* Connections without a flow */

static void give_copy(struct transfers *transfers, struct share *share)
{
    const struct scan *scan = transfers->scan;
    const struct catalog_link *link = map_find(&transfers->owners->catalog->links, &share->link);

    share->measured_by = link && span_set_overlap(&link->by_hosts, transfers->slot)
                             ? MEASURED_BY_HOST
                             : MEASURED_BY_PROBE;
    if (scan_wants_link(scan, share->link) && (share->counted || scan->scope != SCOPE_COUNTED_ONCE))
        owners_charge(transfers->owners, 0, share_stream_add(transfers->owners->out, share));
    share->counted = scan->scope == SCOPE_EACH_LINK;
}

/* Nothing shows its way, so it is put on every link of both its sites, and counted on the first. */
static void give_on_each_link(struct transfers *transfers, struct share *share)
{
    const struct map *links = &transfers->owners->catalog->links;
    const name_id sites[2] = {share->src_site, share->dst_site};
    bool has_link = false;

    share->counted = true;
    for (int end = 0; end < 2; end++) {
        for (size_t i = 0; sites[end] && i < links->count; i++) {
            const struct catalog_link *link = map_item(links, i);

            if (link->site != sites[end])
                continue;
            share->link = link->name;
            share->direction = end ? DIRECTION_IN : DIRECTION_OUT;
            give_copy(transfers, share);
            has_link = true;
        }
    }
    if (!has_link)
        give_copy(transfers, share);
}

static void add_connection(struct transfers *transfers, const struct indexed_socket *socket)
{
    const struct socket_record *record = &socket->record;
    const struct flow flow = {.addr = {record->local, record->remote},
                              .port = {record->local_port, record->remote_port},
                              .proto = IPPROTO_TCP};
    const struct flow_path path = {.vlan = VLAN_NONE};
    struct owners *owners = transfers->owners;
    struct share share = share_of_interval(NAME_NONE, transfers->slot.start_ns);
    const struct placement place = placer_place(transfers->placer, &flow, &path, NAME_NONE);

    if (place.is_local)
        return;
    share_set_flow(&share, &flow, &path, 0);
    share.active = span_intersect(health_span(record), transfers->slot);
    owners_judge(owners, &(struct flow_match){&flow, socket->hash, transfers->slot, transfers->slot,
                                              .group_end = -1});

    /* A silent client leaves no record, which is no reason to leave the wait without an owner. */
    if (owners->payer < 0 && owners->ends[0].count && !owners->ends[0].clash) {
        owners->payer = owners->own_end = 0;
        owners->reason = REASON_NONE;
    }
    take_records(transfers, &owners->ends[0], transfers->slot, false, &share.tcp);
    share.src_site = place.sites[0];
    share.dst_site = place.sites[1];
    share.port = flow.port[!owners->client];
    share.src_is_own = owners->own_end == 0;
    if (tcp_total_us(&share.tcp))
        give_on_each_link(transfers, &share);
}

static bool saw_all_links(const struct transfers *transfers)
{
    const struct map *links = &transfers->owners->catalog->links;

    for (size_t i = 0; i < links->count; i++)
        if (!scan_wants_link(transfers->scan,
                             ((const struct catalog_link *)map_item(links, i))->name))
            return false;
    return true;
}

void transfers_add_flowless(struct transfers *transfers)
{
    const struct socket_index *index = &transfers->owners->index;

    /* One that sent something may have its flow on a link that the scan passed over. */
    const bool only_silent = !saw_all_links(transfers);

    transfers->giving_flowless = true;
    for (size_t i = 0; transfers->taken && i < index->count; i++) {
        const struct socket_record *record = &index->sockets[i].record;

        if (!transfers->taken[i] && record->proto == IPPROTO_TCP &&
            tcp_times_total_ms(&record->tcp) && !(only_silent && record->sent) &&
            span_overlap(health_span(record), transfers->slot))
            add_connection(transfers, &index->sockets[i]);
    }
    share_stream_flush(transfers->owners->out);
    transfers->giving_flowless = false;
}
