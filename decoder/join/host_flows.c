#include "decoder/join/host_flows.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "decoder/facts/share.h"
#include "decoder/input/host_time.h"

/* Hosts count payload. It is taken to cross in full frames of a WAN's usual size. */
enum { MTU = 1500, ETHERNET_BYTES = 14, TCP_BYTES = 32 /* with timestamps */, UDP_BYTES = 8 };

/* Receivers answer every second segment, or with offloads far fewer. */
enum { SEGMENTS_AN_ACK = 4 };

struct host_site {
    name_id name;
    uint32_t link; /* that its hosts send by, or ANY_LINK */
    uint32_t links, probed_links;
};

void host_flows_init(struct host_flows *flows, struct catalog *catalog, const struct placer *placer)
{
    *flows = (struct host_flows){
        .catalog = catalog, .placer = placer, .sites = MAP_OF(struct host_site, name)};
    sightings_init(&flows->sightings, catalog);
}

void host_flows_release(struct host_flows *flows)
{
    holders_release(&flows->ends[0]);
    holders_release(&flows->ends[1]);
    free(flows->items);
    map_release(&flows->sites);
    sightings_release(&flows->sightings);
}

int64_t host_flows_next_slot(const struct catalog *catalog, int64_t time_ns)
{
    const struct span_set *slots = &catalog->host_slots;

    if (!slots->count)
        return TIME_MAX;
    time_ns = time_ceil(time_ns, catalog->slot_ns);

    const size_t at = span_set_seek(slots, time_ns);

    return at < slots->count ? MAX_OF(slots->spans[at].start_ns, time_ns) : TIME_MAX;
}

/* Sites */

static void survey_sites(struct host_flows *flows)
{
    const struct catalog *catalog = flows->catalog;
    bool *is_probed = memory_alloc(catalog->links.count, sizeof *is_probed);

    map_clear(&flows->sites);
    flows->has_probes = false;
    for (size_t i = 0; i < catalog->feeds.count; i++) {
        const struct feed *feed = map_item(&catalog->feeds, i);

        if (feed->key.kind == SOURCE_PROBE && span_set_overlap(&feed->covered, flows->slot))
            flows->has_probes = is_probed[feed->link] = true;
    }
    for (uint32_t i = 0; i < catalog->links.count; i++) {
        const struct catalog_link *link = map_item(&catalog->links, i);
        struct host_site *site = link->site ? map_obtain(&flows->sites, &link->site) : NULL;

        if (!site)
            continue;
        site->link = site->links++ ? ANY_LINK : i;
        site->probed_links += is_probed[i];
    }
    free(is_probed);
}

static struct host_site find_site(const struct host_flows *flows, name_id name)
{
    const struct host_site *site = map_find(&flows->sites, &name);

    return site ? *site : (struct host_site){.link = ANY_LINK};
}

static bool is_watched(struct host_site site)
{
    return site.links && site.probed_links == site.links;
}

/* At a site between the two, or on one of a site's several links. */
static bool a_probe_saw(struct host_flows *flows, name_id src_site, name_id dst_site)
{
    if (!flows->has_probes || !src_site)
        return flows->has_probes;
    if (flows->sightings.slot_start_ns != flows->slot.start_ns)
        sightings_scan(&flows->sightings, flows->catalog, flows->placer, flows->slot.start_ns);
    for (size_t link = 0; link < flows->catalog->links.count; link++)
        if (sightings_find(&flows->sightings, src_site, dst_site, link))
            return true;
    return false;
}

uint32_t host_flows_counted_link(struct host_flows *flows, name_id src_site, name_id dst_site)
{
    const struct map *links = &flows->catalog->links;
    const struct host_site src = find_site(flows, src_site), dst = find_site(flows, dst_site);
    const struct catalog_link *unnamed = map_find(links, &(name_id){NAME_NONE});

    if (is_watched(src) || is_watched(dst) || a_probe_saw(flows, src_site, dst_site))
        return ANY_LINK;
    if (src.link != ANY_LINK || dst.link != ANY_LINK)
        return src.link != ANY_LINK ? src.link : dst.link;
    return unnamed ? (uint32_t)map_index(links, unnamed) : ANY_LINK;
}

bool host_flow_crosses(struct host_flows *flows, const struct host_flow *flow, uint32_t link)
{
    if (flow->links[0] != ANY_LINK || flow->links[1] != ANY_LINK)
        return flow->links[0] == link || flow->links[1] == link;

    const struct placement place =
        placer_place(flows->placer, &flow->flow, &(struct flow_path){0}, NAME_NONE);

    return host_flows_counted_link(flows, place.sites[0], place.sites[1]) == link ||
           host_flows_counted_link(flows, place.sites[1], place.sites[0]) == link;
}

/* Counting */

static struct span record_time(const struct socket_record *record)
{
    return span_of_record(record->start_ns, record->end_ns);
}

/* What one end says of one direction during the slot. */
struct count {
    bool is_known;
    uint64_t payload, segments;
    struct span active;
};

/* Rounding the running total keeps the sum over the slots. */
static uint64_t part_within(uint64_t whole, struct span span, struct span slot)
{
    const double length = (double)span_length(span);
    const uint64_t before = splitter_cut(
        whole, 0, (double)span_overlap(span, (struct span){0, slot.start_ns}) / length);

    return splitter_cut(whole, before,
                        (double)span_overlap(span, (struct span){0, slot.end_ns}) / length);
}

static uint64_t header_bytes(const struct flow *flow)
{
    return (addr_is_ipv4(&flow->addr[0]) ? 20 : 40) +
           (flow->proto == IPPROTO_TCP ? TCP_BYTES : UDP_BYTES);
}

static struct count count_at(const struct host_flows *flows, const struct flow *flow, int end,
                             int sender)
{
    const struct holders *holders = &flows->ends[end];
    const uint64_t segment_bytes = MTU - header_bytes(flow);
    struct count count = {0};

    for (size_t i = 0; i < holders->match_count; i++) {
        const struct socket_record *record = holders->matches[i];
        const uint64_t payload =
            end == sender ? record->sent + record->retransmitted : record->received;
        const struct span span = record_time(record);

        if (!socket_has_count(record) ||
            !(record->flags & (end == sender ? SOCKET_HAS_SENT : SOCKET_HAS_RECEIVED)) ||
            (i > 0 && !memcmp(holders->matches[i - 1], record, SOCKET_RECORD_CONTENT_SIZE)))
            continue;
        count.is_known = true;
        count.payload += part_within(payload, span, flows->slot);
        count.segments +=
            part_within(payload / segment_bytes + (payload % segment_bytes > 0), span, flows->slot);
        if (payload)
            count.active = span_hull(count.active, span_intersect(span, flows->slot));
    }
    return count;
}

/* Whether the end's agent would have a record of the slot, had anything moved. */
static bool was_listening(const struct host_flows *flows, int end)
{
    const struct holders *holders = &flows->ends[end];
    const struct feed *agent =
        map_find(&flows->catalog->feeds,
                 &(struct feed_key){SOURCE_AGENT, holders->matches[0]->host, NAME_NONE});

    return holders->distance_ns < 0 || !agent ||
           (span_set_overlap(&agent->covered, flows->slot) &&
            !span_set_overlap(&agent->gaps, flows->slot));
}

/* The sender's word holds even where its records are just beside the slot, or bytes that are read
 * late would count twice. */
static struct count count_sent_by(const struct host_flows *flows, const struct flow *flow,
                                  int sender)
{
    const struct count sent = count_at(flows, flow, sender, sender);

    return sent.is_known && was_listening(flows, sender) ? sent
                                                         : count_at(flows, flow, !sender, sender);
}

static void estimate_side(struct flow *flow, int sender, const struct count counts[2],
                          struct span slot)
{
    const struct count *own = &counts[sender], *other = &counts[!sender];
    const uint64_t acks = flow->proto == IPPROTO_TCP ? other->segments / SEGMENTS_AN_ACK : 0;
    const uint64_t packets = MAX_OF(MAX_OF(own->segments, acks), own->payload > 0);
    const uint64_t ip_bytes = own->payload + MAX_OF(own->segments, acks) * header_bytes(flow);
    const struct span active = span_hull(own->active, acks ? other->active : (struct span){0});

    if (packets)
        flow->side[sender] = (struct flow_side){
            .volume = {ip_bytes + MAX_OF(own->segments, acks) * ETHERNET_BYTES, ip_bytes, packets},
            .first_ms = (uint32_t)((active.start_ns - slot.start_ns) / NS_PER_MS),
            .last_ms = (uint32_t)((active.end_ns - 1 - slot.start_ns) / NS_PER_MS),
        };
}

static bool counts_in(const struct socket_record *record, struct span slot)
{
    return socket_has_count(record) && span_overlap(record_time(record), slot);
}

static bool are_of_one_connection(const struct socket_record *a, const struct socket_record *b)
{
    return a->proto == b->proto &&
           ((a->local_port == b->local_port && a->remote_port == b->remote_port &&
             addr_equal(&a->local, &b->local) && addr_equal(&a->remote, &b->remote)) ||
            (a->local_port == b->remote_port && a->remote_port == b->local_port &&
             addr_equal(&a->local, &b->remote) && addr_equal(&a->remote, &b->local)));
}

/* One record stands for its connection: the first on their chain that counts. */
static bool leads_connection(const struct socket_index *index, const struct indexed_socket *socket,
                             struct span slot)
{
    const struct indexed_socket *it =
        socket_index_at(index, *socket_index_chain(index, socket->hash));

    while (it != socket &&
           !(counts_in(&it->record, slot) && are_of_one_connection(&it->record, &socket->record)))
        it = socket_index_at(index, it->next);
    return it == socket;
}

static void add_connection(struct host_flows *flows, const struct socket_index *index,
                           const struct indexed_socket *socket)
{
    const struct socket_record *record = &socket->record;
    struct host_flow it = {
        .flow = {.addr = {record->local, record->remote},
                 .port = {record->local_port, record->remote_port},
                 .proto = record->proto},
        .hash = socket->hash,
    };
    const struct placement place =
        placer_place(flows->placer, &it.flow, &(struct flow_path){0}, NAME_NONE);

    /* A feed crosses a link once, however many hosts read it. */
    if (place.is_local || place.group_end >= 0)
        return;
    holders_find(flows->ends, index,
                 &(struct flow_match){.flow = &it.flow,
                                      .hash = it.hash,
                                      .active = flows->slot,
                                      .interval = flows->slot,
                                      .reach_ns = flows->catalog->config->clock_skew_ns,
                                      .group_end = -1});

    const struct count counts[2] = {count_sent_by(flows, &it.flow, 0),
                                    count_sent_by(flows, &it.flow, 1)};

    for (int end = 0; end < 2; end++) {
        estimate_side(&it.flow, end, counts, flows->slot);
        it.links[end] = find_site(flows, place.sites[end]).link;
    }
    it.is_one_ended = !flows->ends[1].match_count;
    flows->items = memory_reserve(flows->items, &flows->capacity, flows->count + 1, sizeof it);
    flows->items[flows->count++] = it;
}

void host_flows_gather(struct host_flows *flows, const struct socket_index *index, struct span slot)
{
    flows->slot = slot;
    flows->count = 0;
    survey_sites(flows);
    for (const struct indexed_socket *it = index->sockets; it && it < index->sockets + index->count;
         it++)
        if (counts_in(&it->record, slot) && leads_connection(index, it, slot))
            add_connection(flows, index, it);
}
