/*
 * Tunnels in UDP. One that cannot be read leaves the frame in its own flow. GTP-U and L2TP number
 * each direction apart, so their flows get no tunnel id, and both directions share a row.
 */
#include "probe/parse/decode.h"

/* With the generic protocol extension, the header names what follows. */
enum layer decode_vxlan(struct cursor *cursor, struct parsed *parsed)
{
    enum { NAMES_PROTOCOL = 0x04 };
    static const uint8_t layers[UINT8_MAX + 1] = {
        [1] = LAYER_IPV4, [2] = LAYER_IPV6, [3] = LAYER_ETHERNET, [5] = LAYER_MPLS};
    const uint8_t *header = cursor_take(cursor, 8);

    (void)parsed;
    if (!header)
        return LAYER_END;
    cursor->tunnel = TUNNEL_VXLAN;
    cursor->tunnel_id = load_be32(header + 4) >> 8;
    return header[0] & NAMES_PROTOCOL ? layers[header[3]] : LAYER_ETHERNET;
}

enum layer decode_geneve(struct cursor *cursor, struct parsed *parsed)
{
    enum { VERSION_MASK = 0xc0 };
    const uint8_t *header = cursor_take(cursor, 8);

    if (!header || header[0] & VERSION_MASK || !cursor_take(cursor, header[0] * 4U))
        return LAYER_END;
    cursor->tunnel = TUNNEL_GENEVE;
    cursor->tunnel_id = load_be32(header + 4) >> 8;
    return layer_of_tunnel_type(load_be16(header + 2), parsed);
}

enum layer decode_mpls_udp(struct cursor *cursor, struct parsed *parsed)
{
    (void)parsed;
    return enter_tunnel(cursor, TUNNEL_MPLS_UDP, 0, LAYER_MPLS);
}

/* Each starts with its length in words, and ends with the type of the next. */
static bool skip_gtp_extensions(struct cursor *cursor)
{
    while (cursor->at[-1])
        if (!cursor->captured_bytes || !cursor->at[0] || !cursor_take(cursor, cursor->at[0] * 4U))
            return false;
    return true;
}

enum layer decode_gtp(struct cursor *cursor, struct parsed *parsed)
{
    enum { VERSION_MASK = 0xf0, GTP_1 = 0x30, HAS_EXTENSION = 0x04, HAS_OPTIONS = 0x07 };
    enum { USER_PACKET = 255 };
    const uint8_t *header = cursor_take(cursor, 8);

    (void)parsed;
    if (!header || (header[0] & VERSION_MASK) != GTP_1 || header[1] != USER_PACKET ||
        (header[0] & HAS_OPTIONS && !cursor_take(cursor, 4)) ||
        (header[0] & HAS_EXTENSION && !skip_gtp_extensions(cursor)))
        return LAYER_END;
    return enter_tunnel(cursor, TUNNEL_GTP, 0, LAYER_RAW_IP);
}

enum layer decode_l2tp(struct cursor *cursor, struct parsed *parsed)
{
    enum { CONTROL = 0x80, HAS_LENGTH = 0x40, HAS_SEQUENCE = 0x08, HAS_OFFSET = 0x02 };
    const uint8_t *header = cursor_take(cursor, 4);

    (void)parsed;
    if (!header || header[0] & CONTROL)
        return LAYER_END;
    if ((header[1] & 0x0f) == 3)
        return LAYER_L2TP_SESSION;

    const uint32_t rest_bytes = 2U + (header[0] & HAS_LENGTH ? 2 : 0) +
                                (header[0] & HAS_SEQUENCE ? 4 : 0) +
                                (header[0] & HAS_OFFSET ? 2 : 0);

    if ((header[1] & 0x0f) != 2 || !cursor_take(cursor, rest_bytes) ||
        (header[0] & HAS_OFFSET && !cursor_take(cursor, load_be16(cursor->at - 2))))
        return LAYER_END;
    return enter_tunnel(cursor, TUNNEL_L2TP, 0, LAYER_PPP);
}

/* A version, a type and the kind of frame, then a list of tags. */
enum layer decode_tzsp(struct cursor *cursor, struct parsed *parsed)
{
    enum { VERSION = 1, TYPE_TRANSMITTED = 1, FRAME_ETHERNET = 1 };
    enum { TAG_PADDING = 0, TAG_END = 1, TAG_FRAME_LENGTH = 41 };
    const uint8_t *header = cursor_take(cursor, 4), *tag;

    (void)parsed;
    if (!header || header[0] != VERSION || header[1] > TYPE_TRANSMITTED ||
        load_be16(header + 2) != FRAME_ETHERNET)
        return LAYER_END;
    while ((tag = cursor_take(cursor, 1)) && *tag != TAG_END) {
        if (*tag != TAG_PADDING && (!cursor_take(cursor, 1) || !cursor_take(cursor, tag[1])))
            return LAYER_END;
        if (*tag == TAG_FRAME_LENGTH && tag[1] == 2)
            cursor->unsliced_bytes = load_be16(tag + 2);
    }
    return tag ? enter_tunnel(cursor, TUNNEL_TZSP, 0, LAYER_ETHERNET) : LAYER_END;
}

/* Beside ESP, the port carries IKE, which starts with four zero bytes, and one-byte keepalives. */
enum layer decode_ipsec_udp(struct cursor *cursor, struct parsed *parsed)
{
    enum { ESP_BYTES = 8 };

    parsed->encrypted =
        cursor->wire_bytes >= ESP_BYTES && (cursor->captured_bytes < 4 || load32(cursor->at));
    return LAYER_END;
}

enum { WIREGUARD_DATA = 4, WIREGUARD_BYTES_MIN = 32 };

/* On its usual port, which is also one that systems pick for any client, the type is enough. */
enum layer decode_wireguard(struct cursor *cursor, struct parsed *parsed)
{
    parsed->encrypted = cursor->wire_bytes >= WIREGUARD_BYTES_MIN &&
                        (cursor->captured_bytes >= 4 ? has_wireguard_type(cursor->at)
                                                     : parsed->port[0] == parsed->port[1]);
    return LAYER_END;
}

/*
 * On any other port the size must fit too. Data is padded to 16 bytes unless it fills the MTU, and
 * keys change long before its counter needs a fifth byte.
 */
bool looks_like_wireguard(const struct cursor *cursor)
{
    enum { INDEX_AT = 4, COUNTER_HIGH_AT = 12, HEADER_BYTES = 16, MTU_MIN = 1280 };
    static const uint8_t handshake_bytes[] = {[1] = 148, [2] = 92, [3] = 64};
    const uint8_t *message = cursor->at;
    const uint32_t bytes = cursor->wire_bytes;

    if (cursor->captured_bytes < HEADER_BYTES || !has_wireguard_type(message) ||
        !load32(message + INDEX_AT))
        return false;
    if (message[0] != WIREGUARD_DATA)
        return bytes == handshake_bytes[message[0]];
    return bytes >= WIREGUARD_BYTES_MIN && (bytes % 16 == 0 || bytes > MTU_MIN) &&
           !load32(message + COUNTER_HIGH_AT);
}
