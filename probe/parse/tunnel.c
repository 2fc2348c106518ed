/* Tunnels that follow an IP header. One that cannot be read leaves the frame in its own flow. */
#include "probe/parse/decode.h"

enum {
    TYPE_ERSPAN_III = 0x22eb,
    TYPE_PPP = 0x880b,
    TYPE_ERSPAN = 0x88be,
};

/* RFC 1701's list of source routes ends with an empty entry. */
static bool skip_gre_routes(struct cursor *cursor)
{
    for (const uint8_t *entry; (entry = cursor_take(cursor, 4)) && cursor_take(cursor, entry[3]);)
        if (!entry[3])
            return true;
    return false;
}

static enum layer layer_of_gre_type(struct cursor *cursor, struct parsed *parsed, uint16_t flags,
                                    uint16_t type)
{
    switch (type) {
    case TYPE_ERSPAN:
    case TYPE_ERSPAN_III:
        cursor->tunnel = TUNNEL_ERSPAN;
        /* Type I has neither a sequence number nor a header. */
        return type == TYPE_ERSPAN && !(flags & GRE_SEQUENCE) ? LAYER_ETHERNET : LAYER_ERSPAN;
    case TYPE_CISCO_METADATA:
        return LAYER_GRE_METADATA;
    case TYPE_PPP:
        return LAYER_PPP;
    case TYPE_WCCP:
        /* Version 2 puts four bytes before the packet. */
        if (cursor->captured_bytes && cursor->at[0] >> 4 != 4 && !cursor_take(cursor, 4))
            return LAYER_END;
        return LAYER_RAW_IP;
    default:
        return layer_of_tunnel_type(type, parsed);
    }
}

enum layer decode_gre(struct cursor *cursor, struct parsed *parsed)
{
    if (cursor->captured_bytes < 4)
        return LAYER_END;

    const uint16_t flags = load_be16(cursor->at);
    const unsigned version = flags & GRE_VERSION_MASK;
    const uint32_t key_at = flags & (GRE_CHECKSUM | GRE_ROUTING) ? 8 : 4;
    const uint32_t words =
        !!(flags & GRE_KEY) + !!(flags & GRE_SEQUENCE) + (version && flags & GRE_ACKNOWLEDGEMENT);
    const uint8_t *header = cursor_take(cursor, key_at + 4 * words);

    if (!header || version > 1 || (flags & GRE_ROUTING && !skip_gre_routes(cursor)))
        return LAYER_END;
    cursor->tunnel = TUNNEL_GRE;
    /* PPTP's key is a length, and a number that differs between the directions. */
    cursor->tunnel_id = flags & GRE_KEY && !version ? load_be32(header + key_at) : 0;
    return layer_of_gre_type(cursor, parsed, flags, load_be16(header + 2));
}

/* Unlike in Ethernet, Cisco's metadata here starts with the type of what follows. */
enum layer decode_gre_metadata(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor_take(cursor, 8);

    return header ? layer_of_tunnel_type(load_be16(header), parsed) : LAYER_END;
}

/* Types II and III, whose headers call them versions 1 and 2. */
enum layer decode_erspan(struct cursor *cursor, struct parsed *parsed)
{
    enum { SESSION_MASK = 0x03ff, HAS_SUBHEADER = 0x01, FRAME_ETHERNET = 0, FRAME_IP = 2 };
    const uint8_t *header = cursor_take(cursor, 8);

    (void)parsed;
    if (!header)
        return LAYER_END;
    cursor->tunnel_id = load_be16(header + 2) & SESSION_MASK;
    if (header[0] >> 4 == 1)
        return LAYER_ETHERNET;
    if (header[0] >> 4 != 2 || !cursor_take(cursor, 4) ||
        (header[11] & HAS_SUBHEADER && !cursor_take(cursor, 8)))
        return LAYER_END;

    const unsigned frame_type = header[10] >> 2 & 0x1f;

    if (frame_type == FRAME_IP)
        return LAYER_RAW_IP;
    return frame_type == FRAME_ETHERNET ? LAYER_ETHERNET : LAYER_END;
}

enum layer decode_etherip(struct cursor *cursor, struct parsed *parsed)
{
    (void)parsed;
    return cursor_take(cursor, 2) ? LAYER_ETHERNET : LAYER_END;
}

/* Whether an IP header here is of the packet that ends with the tunnel's. */
static bool ends_as_ip(const struct cursor *cursor, uint32_t at)
{
    return cursor->captured_bytes >= at + IPV4_BYTES &&
           (cursor->at[at] == 0x45 || cursor->at[at] >> 4 == 6) &&
           at + ip_stated_bytes(cursor->at + at) == cursor->wire_bytes;
}

static enum layer guess_l2tp_payload(const struct cursor *cursor, uint32_t at)
{
    if (ends_as_ip(cursor, at))
        return LAYER_RAW_IP;
    if (cursor->captured_bytes <= at + ETHERNET_BYTES)
        return LAYER_END;

    const uint16_t type = load_be16(cursor->at + at + ETHERNET_BYTES - 2);
    const unsigned version = cursor->at[at + ETHERNET_BYTES] >> 4;

    if ((type == TYPE_IPV4 && version == 4) || (type == TYPE_IPV6 && version == 6) ||
        type == TYPE_VLAN || type == TYPE_SERVICE_VLAN || type == TYPE_MPLS)
        return LAYER_ETHERNET;
    return LAYER_END;
}

/*
 * L2TPv3, from its session id on; control messages have none. Only the two ends know whether a
 * cookie and a sublayer follow, and what they carry. PPP and HDLC pass as four more bytes before
 * IP.
 */
enum layer decode_l2tp_session(struct cursor *cursor, struct parsed *parsed)
{
    enum { SESSION_BYTES = 4, OPTIONAL_BYTES_MAX = 8 + 4 + 4 };

    (void)parsed;
    if (cursor->captured_bytes < SESSION_BYTES || !load32(cursor->at))
        return LAYER_END;
    for (uint32_t at = SESSION_BYTES; at <= SESSION_BYTES + OPTIONAL_BYTES_MAX; at += 4) {
        const enum layer next = guess_l2tp_payload(cursor, at);

        if (next != LAYER_END) {
            cursor_skip(cursor, at);
            return enter_tunnel(cursor, TUNNEL_L2TP, 0, next);
        }
    }
    return LAYER_END;
}
