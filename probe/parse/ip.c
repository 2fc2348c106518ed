/* IPv4 and IPv6. A packet that claims more bytes than its frame had is given the frame's. */
#include "probe/parse/decode.h"

enum {
    PROTO_ETHERIP = 97,
    PROTO_L2TP = 115,
    PROTO_MPLS = 137,
    PROTO_SHIM6 = 140,
    PROTO_ETHERNET = 143,
};

static enum layer layer_of_protocol(struct cursor *cursor, struct parsed *parsed)
{
    parsed->payload = cursor->at;
    parsed->payload_captured_bytes = cursor->captured_bytes;
    parsed->payload_bytes = cursor->wire_bytes;

    switch (parsed->proto) {
    case IPPROTO_TCP:
        return LAYER_TCP;
    case IPPROTO_UDP:
        return LAYER_UDP;
    case IPPROTO_SCTP:
        return LAYER_SCTP;
    case IPPROTO_ICMP:
        return LAYER_ICMP;
    case IPPROTO_ICMPV6:
        return LAYER_ICMPV6;
    case IPPROTO_GRE:
        return LAYER_GRE;
    case IPPROTO_IPIP:
    case IPPROTO_IPV6:
        return enter_tunnel(cursor, TUNNEL_IP_IN_IP, 0, LAYER_RAW_IP);
    case PROTO_MPLS:
        return enter_tunnel(cursor, TUNNEL_IP_IN_IP, 0, LAYER_MPLS);
    case PROTO_ETHERNET:
        return enter_tunnel(cursor, TUNNEL_IP_IN_IP, 0, LAYER_ETHERNET);
    case PROTO_ETHERIP:
        return enter_tunnel(cursor, TUNNEL_IP_IN_IP, 0, LAYER_ETHERIP);
    case PROTO_L2TP:
        return LAYER_L2TP_SESSION;
    case IPPROTO_ESP:
        parsed->encrypted = true;
        return LAYER_END;
    case IPPROTO_AH:
        return LAYER_EXTENSION;
    case IPPROTO_HOPOPTS:
    case IPPROTO_ROUTING:
    case IPPROTO_DSTOPTS:
    case PROTO_SHIM6:
        return parsed->ip_header[0] >> 4 == 6 ? LAYER_EXTENSION : LAYER_END;
    case IPPROTO_FRAGMENT:
        return parsed->ip_header[0] >> 4 == 6 ? LAYER_IPV6_FRAGMENT : LAYER_END;
    default:
        return LAYER_END;
    }
}

/* The header at the cursor becomes the flow's. The first one that it replaces is the tunnel's. */
static void begin_packet(struct cursor *cursor, struct parsed *parsed, uint8_t proto,
                         uint32_t stated_bytes)
{
    cursor_limit(cursor, stated_bytes);
    if (!parsed->ip_header)
        parsed->stated_bytes = (uint32_t)(cursor->at - cursor->frame) + stated_bytes;
    if (parsed->ip_header && parsed->tunnel == TUNNEL_NONE) {
        parsed->tunnel = cursor->tunnel;
        parsed->tunnel_id = cursor->tunnel_id;
        memcpy(parsed->outer, parsed->addr, sizeof parsed->outer);
    }
    parsed->ip_header = cursor->at;
    parsed->ip_bytes = cursor->wire_bytes;
    parsed->proto = proto;
    parsed->port[0] = parsed->port[1] = 0;
    parsed->payload = NULL;
}

/* Only a first fragment has the headers that follow, so the later ones take its flow. */
static enum layer follow_fragment(struct cursor *cursor, struct parsed *parsed, uint32_t id,
                                  bool is_first)
{
    const enum layer next = layer_of_protocol(cursor, parsed);
    const struct fragment_key key = {
        .addr = {parsed->addr[0], parsed->addr[1]},
        .id = id,
        .tunnel_id = parsed->tunnel_id,
        /* IPv6 lets the fragments of one packet name different protocols. */
        .proto = parsed->ip_header[0] >> 4 == 4 ? parsed->proto : 0,
        .tunnel = parsed->tunnel,
    };

    if (!is_first) {
        parsed->later_fragment = true;
        fragments_recall(cursor->parser->fragments, &key, cursor->time_ns, parsed);
        return LAYER_END;
    }
    if (cursor->first_fragment_count < FIRST_FRAGMENTS_MAX)
        cursor->first_fragments[cursor->first_fragment_count++] = key;
    return next;
}

enum layer decode_ipv4(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < IPV4_BYTES)
        return reject_malformed(parsed, REASON_SHORT_IPV4);
    if (header[0] >> 4 == 6)
        return LAYER_IPV6;
    if (header[0] >> 4 != 4)
        return reject_malformed(parsed, REASON_IPV4_VERSION);

    const uint32_t header_bytes = (header[0] & 0x0fU) * 4;
    /* Segmentation offload leaves the length zero. */
    const uint32_t total_bytes = load_be16(header + 2) ?: cursor->wire_bytes;
    const uint16_t fragment = load_be16(header + 6) & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET_MASK);

    if (header_bytes < IPV4_BYTES || header_bytes > cursor->wire_bytes)
        return reject_malformed(parsed, REASON_IPV4_HEADER_LENGTH);
    if (total_bytes < header_bytes)
        return reject_malformed(parsed, REASON_IPV4_TOTAL_LENGTH);

    begin_packet(cursor, parsed, header[9], total_bytes);
    parsed->addr[0] = addr_from_ipv4(header + 12);
    parsed->addr[1] = addr_from_ipv4(header + 16);
    if (!cursor_take(cursor, header_bytes))
        return LAYER_END;
    if (fragment)
        return follow_fragment(cursor, parsed, load16(header + 4), !(fragment & IPV4_OFFSET_MASK));
    return layer_of_protocol(cursor, parsed);
}

enum layer decode_ipv6(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < IPV6_BYTES)
        return reject_malformed(parsed, REASON_SHORT_IPV6);
    if (header[0] >> 4 != 6)
        return reject_malformed(parsed, REASON_IPV6_VERSION);

    /* Offload and jumbograms leave the length zero. */
    const bool has_length = load16(header + 4) || header[6] == IPPROTO_NONE;

    begin_packet(cursor, parsed, header[6],
                 has_length ? ip_stated_bytes(header) : cursor->wire_bytes);
    memcpy(parsed->addr, header + 8, sizeof parsed->addr);
    cursor_skip(cursor, IPV6_BYTES);
    return layer_of_protocol(cursor, parsed);
}

/* While segments are left, the packet is addressed to the next. Sockets know only the last. */
static void find_final_destination(const struct cursor *cursor, uint32_t bytes, struct addr *addr)
{
    enum { SOURCE_ROUTE = 0, MOBILE = 2, RPL = 3, SEGMENTS = 4, FIXED_BYTES = 8 };
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < FIXED_BYTES || !header[3] ||
        (header[2] != SOURCE_ROUTE && header[2] != MOBILE && header[2] != RPL &&
         header[2] != SEGMENTS))
        return;

    /* RPL leaves out the bytes that the address shares with the next hop's, and pads the list. */
    const uint32_t shared = header[2] == RPL ? header[4] & 0x0fU : 0;
    const uint32_t padding = header[2] == RPL ? header[5] >> 4 : 0;
    const uint32_t size = (uint32_t)sizeof *addr - shared;

    if (bytes < FIXED_BYTES + size + padding)
        return;

    /* Segment routing lists its addresses backwards. */
    const uint32_t at = header[2] == SEGMENTS ? FIXED_BYTES : bytes - padding - size;

    if (at + size <= cursor->captured_bytes)
        memcpy(addr->bytes + shared, header + at, size);
}

/* Options, routing (which SRv6 is), and the authentication header, which also follows IPv4. */
enum layer decode_extension(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < 2)
        return LAYER_END;

    const uint32_t bytes =
        parsed->proto == IPPROTO_AH ? (header[1] + 2U) * 4 : (header[1] + 1U) * 8;

    if (parsed->proto == IPPROTO_ROUTING)
        find_final_destination(cursor, bytes, &parsed->addr[1]);
    parsed->proto = header[0];
    return cursor_take(cursor, bytes) ? layer_of_protocol(cursor, parsed) : LAYER_END;
}

enum layer decode_ipv6_fragment(struct cursor *cursor, struct parsed *parsed)
{
    enum { HEADER_BYTES = 8, OFFSET_MASK = 0xfff8 };
    const uint8_t *header = cursor_take(cursor, HEADER_BYTES);

    if (!header)
        return LAYER_END;
    parsed->proto = header[0];
    return follow_fragment(cursor, parsed, load32(header + 4),
                           !(load_be16(header + 2) & OFFSET_MASK));
}
