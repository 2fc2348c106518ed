/* sFlow version 5, as sflow.org's sflow_version_5.txt defines it. */
#include "common/hash.h"
#include "common/memory.h"
#include "probe/exports/formats.h"

enum { SAMPLE_FLOW = 1, SAMPLE_COUNTERS, SAMPLE_FLOW_EXPANDED, SAMPLE_COUNTERS_EXPANDED };
enum { RECORD_HEADER = 1, RECORD_IPV4 = 3, RECORD_IPV6 = 4, RECORD_PORT_COUNTERS = 1 };
enum { ADDRESS_NONE, ADDRESS_IPV4, ADDRESS_IPV6 };
enum { IFINDEX_INTERNAL = 0x3fffffff, FCS_BYTES = 4, FRAME_BYTES_MAX = 1 << 20 };

/* A read past the end gives zeros and sets `cut`, so a structure is checked once, at its end. */
struct xdr {
    const uint8_t *at, *end;
    bool cut;
};

static inline const uint8_t *take(struct xdr *xdr, size_t size)
{
    const uint8_t *start = xdr->at;

    if ((size_t)(xdr->end - start) < size) {
        xdr->at = xdr->end;
        xdr->cut = true;
        return NULL;
    }
    xdr->at += size;
    return start;
}

static inline uint32_t take32(struct xdr *xdr)
{
    const uint8_t *at = take(xdr, 4);

    return at ? load_be32(at) : 0;
}

static inline uint64_t take64(struct xdr *xdr)
{
    const uint64_t high = take32(xdr);

    return high << 32 | take32(xdr);
}

/* A length, and that many bytes. Some agents leave out the padding after the last. */
static inline struct xdr take_opaque(struct xdr *xdr)
{
    const uint32_t size = take32(xdr);
    const uint8_t *start = take(xdr, size);

    if (xdr->cut)
        return *xdr;
    xdr->at += MIN_OF((size_t)(xdr->end - xdr->at), -size % 4);
    return (struct xdr){start, start + size, false};
}

static struct addr take_address(struct xdr *xdr, bool is_ipv6)
{
    const uint8_t *at = take(xdr, is_ipv6 ? 16 : 4);
    struct addr addr = {0};

    if (at && is_ipv6)
        memcpy(&addr, at, sizeof addr);
    return at && !is_ipv6 ? addr_from_ipv4(at) : addr;
}

/* Leaves `xdr` after the agent's address. */
static struct addr open_datagram(struct xdr *xdr, const struct datagram *datagram)
{
    *xdr = (struct xdr){datagram->data, datagram->data + datagram->size, false};
    take32(xdr);

    const uint32_t type = take32(xdr);

    xdr->cut |= type > ADDRESS_IPV6;
    return type == ADDRESS_NONE ? (struct addr){0} : take_address(xdr, type == ADDRESS_IPV6);
}

bool sflow_find_agent(const struct datagram *datagram, struct addr *agent)
{
    struct xdr xdr;

    *agent = open_datagram(&xdr, datagram);
    return !xdr.cut;
}

/* Flow samples */

static uint32_t link_type_of(uint32_t header_protocol)
{
    static const uint16_t link_types[] = {[1] = LINK_TYPE_ETHERNET,
                                          [7] = LINK_TYPE_PPP,
                                          [11] = LINK_TYPE_IPV4,
                                          [12] = LINK_TYPE_IPV6,
                                          [14] = LINK_TYPE_PPP_HDLC};

    return header_protocol < COUNT_OF(link_types) && link_types[header_protocol]
               ? link_types[header_protocol]
               : UINT16_MAX;
}

/* What the agent stripped was on the wire too, but for the FCS, so `stripped` is of no use. */
static bool read_header(struct xdr xdr, struct export_record *record)
{
    const uint32_t protocol = take32(&xdr), frame_bytes = take32(&xdr);

    take32(&xdr);

    const struct xdr header = take_opaque(&xdr);

    record->link_type = link_type_of(protocol);
    record->frame = (struct packet){header.at, record->arrived_ns,
                                    (uint32_t)(header.end - header.at), frame_bytes - FCS_BYTES};
    return !xdr.cut && frame_bytes > FCS_BYTES && frame_bytes <= FRAME_BYTES_MAX;
}

static bool read_ip(struct xdr xdr, bool is_ipv6, struct export_record *record)
{
    record->packets = 1;
    record->ip_bytes = take32(&xdr);
    record->proto = (uint8_t)take32(&xdr);
    for (int end = 0; end < 2; end++)
        record->addr[end] = take_address(&xdr, is_ipv6);
    for (int end = 0; end < 2; end++)
        record->port[end] = (uint16_t)take32(&xdr);
    record->tcp_flags = (uint8_t)take32(&xdr);
    record->has_addresses = true;
    return !xdr.cut;
}

/* Any format but 0 stands for a drop, or for several ports. */
static uint32_t take_ifindex(struct xdr *xdr, bool expanded)
{
    const uint32_t first = take32(xdr);
    const uint32_t format = expanded ? first : first >> 30;
    const uint32_t value = expanded ? take32(xdr) : first;

    return format || value == IFINDEX_INTERNAL ? IFINDEX_UNKNOWN : value;
}

/* The type in the upper half, which is 0 for a port, and the index in the lower. */
static uint64_t take_source(struct xdr *xdr, bool expanded)
{
    const uint64_t source = expanded ? take64(xdr) : take32(xdr);

    return expanded ? source : source >> 24 << 32 | (source & 0xffffff);
}

/* A running total. It is kept plus one, to tell 0 from a source that is new to us. */
static void count_drops(struct router *router, struct domain *domain, uint64_t source,
                        uint32_t drops, int64_t now_ns)
{
    const double before = domain_find_stated(domain, DROPS_OF_SOURCE, source), now = drops + 1.0;

    if (before == now)
        return;
    if (before > 0 && now > before)
        router_count_loss(router, EXPORT_DROPPED_SAMPLES, (uint64_t)(now - before), now_ns);
    router_keep_stated(router, domain, DROPS_OF_SOURCE, source, now);
}

static bool read_flow_sample(struct router *router, struct domain *domain, struct xdr xdr,
                             bool expanded, int64_t now_ns)
{
    struct export_record record = {
        .start_ns = now_ns, .end_ns = now_ns, .arrived_ns = now_ns, .sampled = true};

    take32(&xdr);

    const uint64_t source = take_source(&xdr, expanded);

    record.rate = take32(&xdr);
    take32(&xdr);

    const uint32_t drops = take32(&xdr);

    record.ifindex[0] = take_ifindex(&xdr, expanded);
    record.ifindex[1] = take_ifindex(&xdr, expanded);
    record.at_egress = source && source == record.ifindex[1] && source != record.ifindex[0];

    /* Several records may describe the one packet. Its own header is the best. */
    for (uint32_t left = take32(&xdr); left && !xdr.cut && !record.frame.data; left--) {
        const uint32_t type = take32(&xdr);
        const struct xdr body = take_opaque(&xdr);

        if (type == RECORD_HEADER)
            xdr.cut |= !read_header(body, &record);
        else if (type == RECORD_IPV4 || type == RECORD_IPV6)
            xdr.cut |= !read_ip(body, type == RECORD_IPV6, &record);
    }
    if (xdr.cut)
        return false;
    count_drops(router, domain, source, drops, now_ns);
    if (record.frame.data || record.packets)
        router->sink.record(router->sink.context, &record);
    return true;
}

/* Counter samples */

/* A counter that the agent lacks is all ones. */
static bool read_port_counters(const struct router *router, struct xdr xdr, int64_t now_ns)
{
    struct port_counters counters = {.time_ns = now_ns, .ifindex = take32(&xdr)};

    take32(&xdr); /* type */
    counters.speed_bps = take64(&xdr);
    take(&xdr, 8); /* duplex, status */
    counters.in_octets = take64(&xdr);
    take(&xdr, 12); /* packets */
    counters.in_discards = take32(&xdr);
    take(&xdr, 8); /* errors, unknown protocols */
    counters.out_octets = take64(&xdr);
    take(&xdr, 12);
    counters.out_discards = take32(&xdr);
    counters.has_discards =
        counters.in_discards != UINT32_MAX && counters.out_discards != UINT32_MAX;
    if (counters.speed_bps == UINT64_MAX)
        counters.speed_bps = 0;
    if (!xdr.cut && counters.in_octets != UINT64_MAX && counters.out_octets != UINT64_MAX)
        router->sink.counters(router->sink.context, &counters);
    return !xdr.cut;
}

static bool read_counter_sample(const struct router *router, struct xdr xdr, bool expanded,
                                int64_t now_ns)
{
    take32(&xdr);
    take_source(&xdr, expanded);
    for (uint32_t left = take32(&xdr); left && !xdr.cut; left--) {
        const uint32_t type = take32(&xdr);
        const struct xdr body = take_opaque(&xdr);

        if (type == RECORD_PORT_COUNTERS)
            xdr.cut |= !read_port_counters(router, body, now_ns);
    }
    return !xdr.cut;
}

enum reading sflow_read(struct router *router, const struct datagram *datagram)
{
    const int64_t now_ns = datagram->arrived_ns;
    struct xdr xdr;
    const struct addr agent = open_datagram(&xdr, datagram);
    const uint32_t sub_agent = take32(&xdr), number = take32(&xdr);
    bool sound = true;

    take32(&xdr); /* uptime */
    if (xdr.cut)
        return READ_MALFORMED;

    /* Behind a relay, one address sends for several agents. */
    const uint32_t id = (uint32_t)hash_bytes(&agent, sizeof agent, sub_agent);
    struct domain *domain = router_obtain_domain(router, FORMAT_SFLOW, id, now_ns);

    if (sequence_is_copy(&domain->sequence, datagram))
        return READ_WHOLE;
    sequence_follow(&domain->sequence, datagram, (struct sequence_mark){number, 1, 1, false});
    for (uint32_t left = take32(&xdr); left && !xdr.cut; left--) {
        const uint32_t type = take32(&xdr);
        const struct xdr body = take_opaque(&xdr);

        if (type == SAMPLE_FLOW || type == SAMPLE_FLOW_EXPANDED)
            sound &= read_flow_sample(router, domain, body, type == SAMPLE_FLOW_EXPANDED, now_ns);
        else if (type == SAMPLE_COUNTERS || type == SAMPLE_COUNTERS_EXPANDED)
            sound &= read_counter_sample(router, body, type == SAMPLE_COUNTERS_EXPANDED, now_ns);
    }
    return sound && !xdr.cut ? READ_WHOLE : READ_MALFORMED;
}
