/* Ethernet, and the tags and labels that may stand between it and IP. */
#include "probe/parse/decode.h"

enum {
    ETHERTYPE_FIRST = 0x0600, /* a smaller value is an 802.3 length */
    TYPE_MPLS_MULTICAST = 0x8848,
    TYPE_PPPOE_SESSION = 0x8864,
    TYPE_JUMBO_LLC = 0x8870,
    TYPE_MACSEC = 0x88e5,
    TYPE_BACKBONE = 0x88e7,
    TYPE_VN_TAG = 0x8926,
    TYPE_E_TAG = 0x893f,
    TYPE_CISCO_TIMESTAMP = 0x8988,
    TYPE_OLDER_QINQ = 0x9200,
    TYPE_ARISTA = 0xd28b,
};

enum layer layer_of_ethertype(uint16_t type, struct parsed *parsed)
{
    switch (type) {
    case TYPE_IPV4:
        return LAYER_IPV4;
    case TYPE_IPV6:
        return LAYER_IPV6;
    case TYPE_VLAN:
    case TYPE_SERVICE_VLAN:
    case TYPE_OLD_QINQ:
    case TYPE_OLDER_QINQ:
        return LAYER_VLAN;
    case TYPE_MPLS:
    case TYPE_MPLS_MULTICAST:
        return LAYER_MPLS;
    case TYPE_PPPOE_SESSION:
        return LAYER_PPPOE;
    case TYPE_JUMBO_LLC:
        return LAYER_LLC;
    case TYPE_MACSEC:
        return LAYER_MACSEC;
    case TYPE_BACKBONE:
        return LAYER_BACKBONE;
    case TYPE_VN_TAG:
        return LAYER_VN_TAG;
    case TYPE_CISCO_METADATA:
    case TYPE_E_TAG:
        return LAYER_FABRIC_TAG;
    case TYPE_FABRICPATH:
        return LAYER_FABRICPATH;
    case TYPE_CISCO_TIMESTAMP:
    case TYPE_ARISTA:
        return LAYER_TIMESTAMP;
    default:
        return type < ETHERTYPE_FIRST ? LAYER_LLC : reject_non_ip(parsed, type);
    }
}

enum layer layer_of_tunnel_type(uint16_t type, struct parsed *parsed)
{
    const enum layer next =
        type == TYPE_BRIDGED ? LAYER_ETHERNET : layer_of_ethertype(type, parsed);

    /* Here a small type is no length. */
    return next == LAYER_LLC ? LAYER_END : next;
}

/* For a header that ends with an EtherType. */
static enum layer step_over(struct cursor *cursor, struct parsed *parsed, uint32_t bytes,
                            enum reason if_short)
{
    if (!cursor_take(cursor, bytes))
        return reject_malformed(parsed, if_short);
    return layer_of_ethertype(load_be16(cursor->at - 2), parsed);
}

enum layer decode_ethernet(struct cursor *cursor, struct parsed *parsed)
{
    return step_over(cursor, parsed, ETHERNET_BYTES, REASON_SHORT_ETHERNET);
}

/* A tag inside a tunnel is not one of the link's. */
enum layer decode_vlan(struct cursor *cursor, struct parsed *parsed)
{
    if (cursor->captured_bytes >= VLAN_BYTES && parsed->vlan == VLAN_NONE && !parsed->ip_header)
        parsed->vlan = load_be16(cursor->at) & VLAN_ID_MASK;
    return step_over(cursor, parsed, VLAN_BYTES, REASON_SHORT_VLAN);
}

enum layer decode_vn_tag(struct cursor *cursor, struct parsed *parsed)
{
    return step_over(cursor, parsed, 6, REASON_SHORT_TAG);
}

enum layer decode_fabric_tag(struct cursor *cursor, struct parsed *parsed)
{
    return step_over(cursor, parsed, 8, REASON_SHORT_TAG);
}

enum layer decode_fabricpath(struct cursor *cursor, struct parsed *parsed)
{
    return cursor_take(cursor, FABRICPATH_BYTES - ETHERNET_BYTES)
               ? LAYER_ETHERNET
               : reject_malformed(parsed, REASON_SHORT_TAG);
}

/* The size of a timestamp header with its EtherType, of which six bytes are readable; or 0. */
static uint32_t timestamp_bytes(const uint8_t *type)
{
    enum { ARISTA_TIMESTAMP = 1, ARISTA_64_BITS = 1, ARISTA_48_BITS = 2 };
    const unsigned format = type[5] >> 4;

    if (load_be16(type) == TYPE_CISCO_TIMESTAMP)
        return 8;
    if (load_be16(type) != TYPE_ARISTA || load_be16(type + 2) != ARISTA_TIMESTAMP)
        return 0;
    return format == ARISTA_64_BITS ? 14 : format == ARISTA_48_BITS ? 12 : 0;
}

/* It follows its EtherType in any header that a switch would stamp. */
enum layer decode_timestamp(struct cursor *cursor, struct parsed *parsed)
{
    if (cursor->captured_bytes < 4)
        return reject_malformed(parsed, REASON_SHORT_TAG);

    const uint32_t bytes = timestamp_bytes(cursor->at - 2);

    return bytes ? step_over(cursor, parsed, bytes, REASON_SHORT_TAG)
                 : reject_non_ip(parsed, TYPE_ARISTA);
}

uint32_t parse_find_timestamp(const struct packet *frame, uint32_t *offset)
{
    for (uint32_t at = ETHERNET_BYTES - 2; at + 6 <= frame->captured_bytes; at += VLAN_BYTES) {
        const uint16_t type = load_be16(frame->data + at);

        if (type != TYPE_VLAN && type != TYPE_SERVICE_VLAN && type != TYPE_OLD_QINQ) {
            const uint32_t bytes = timestamp_bytes(frame->data + at);

            *offset = at;
            return at + bytes <= frame->captured_bytes ? bytes : 0;
        }
    }
    return 0;
}

/* 802.1ah: a service tag, then the customer's frame. */
enum layer decode_backbone(struct cursor *cursor, struct parsed *parsed)
{
    return cursor_take(cursor, 4) ? LAYER_ETHERNET : reject_malformed(parsed, REASON_SHORT_TAG);
}

/* MACsec that only signs a frame leaves it readable. */
enum layer decode_macsec(struct cursor *cursor, struct parsed *parsed)
{
    enum { TAG_BYTES = 6, CHANNEL_BYTES = 8, HAS_CHANNEL = 0x20, ENCRYPTED_OR_CHANGED = 0x0c };

    if (!cursor->captured_bytes || cursor->at[0] & ENCRYPTED_OR_CHANGED)
        return reject_non_ip(parsed, TYPE_MACSEC);

    const uint32_t tag_bytes = TAG_BYTES + (cursor->at[0] & HAS_CHANNEL ? CHANNEL_BYTES : 0);

    return step_over(cursor, parsed, tag_bytes + 2, REASON_SHORT_TAG);
}

enum layer decode_llc(struct cursor *cursor, struct parsed *parsed)
{
    enum { LLC_BYTES = 3, SNAP_BYTES = 8, BRIDGE_TUNNEL_OUI = 0xf8 };
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < SNAP_BYTES)
        return reject_non_ip(parsed, REASON_LLC);
    if (!memcmp(header, "\x06\x06\x03", LLC_BYTES)) {
        cursor_skip(cursor, LLC_BYTES);
        return LAYER_IPV4;
    }
    /* Under any other organisation's number, the type is that organisation's own. */
    if (memcmp(header, "\xaa\xaa\x03\0\0", 5) != 0 || (header[5] && header[5] != BRIDGE_TUNNEL_OUI))
        return reject_non_ip(parsed, REASON_LLC);
    return step_over(cursor, parsed, SNAP_BYTES, REASON_LLC);
}

/* Whether an Ethernet header at this offset would name a protocol that we decode. */
static bool looks_like_ethernet(const struct cursor *cursor, uint32_t offset)
{
    struct parsed unused = {0};

    if (cursor->captured_bytes < offset + ETHERNET_BYTES)
        return false;

    const enum layer next =
        layer_of_ethertype(load_be16(cursor->at + offset + ETHERNET_BYTES - 2), &unused);

    return next != LAYER_END && next != LAYER_LLC;
}

/* IPv4's usual first byte would be that of a group address that nobody uses. */
static bool is_surely_ip(const struct cursor *cursor)
{
    return cursor->at[0] == 0x45 || (cursor->captured_bytes >= IPV4_BYTES &&
                                     ip_stated_bytes(cursor->at) == cursor->wire_bytes);
}

/*
 * Labels do not say what they carry. By RFC 4928 the first four bits tell, but a pseudowire
 * without a control word starts with a MAC address, which may start with anything.
 */
static enum layer guess_mpls_payload(struct cursor *cursor, struct parsed *parsed)
{
    enum { CONTROL_WORD_BYTES = 4, ASSOCIATED_CHANNEL = 1 };
    const unsigned nibble = cursor->at[0] >> 4;
    const bool bare_ethernet = looks_like_ethernet(cursor, 0);

    if ((nibble == 4 || nibble == 6) && (!bare_ethernet || is_surely_ip(cursor)))
        return LAYER_RAW_IP;
    if (nibble == 0 && looks_like_ethernet(cursor, CONTROL_WORD_BYTES) &&
        (!bare_ethernet || !load16(cursor->at))) {
        cursor_skip(cursor, CONTROL_WORD_BYTES);
        return LAYER_ETHERNET;
    }
    if (bare_ethernet)
        return LAYER_ETHERNET;
    /* Its channel types for IP are PPP's protocol numbers. */
    if (nibble == ASSOCIATED_CHANNEL && cursor->captured_bytes > CONTROL_WORD_BYTES &&
        (load_be16(cursor->at + 2) == PPP_IPV4 || load_be16(cursor->at + 2) == PPP_IPV6)) {
        cursor_skip(cursor, CONTROL_WORD_BYTES);
        return LAYER_RAW_IP;
    }
    return reject_non_ip(parsed, TYPE_MPLS);
}

enum layer decode_mpls(struct cursor *cursor, struct parsed *parsed)
{
    enum { LABEL_BYTES = 4, BOTTOM_OF_STACK = 0x01 };
    const uint8_t *label = cursor_take(cursor, LABEL_BYTES);

    if (!label || !cursor->captured_bytes)
        return reject_malformed(parsed, REASON_SHORT_MPLS);
    return label[2] & BOTTOM_OF_STACK ? guess_mpls_payload(cursor, parsed) : LAYER_MPLS;
}
