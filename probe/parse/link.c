/* The link layers other than Ethernet: serial lines, and what operating systems put in captures. */
#include "probe/parse/decode.h"

enum layer layer_of_link_type(uint32_t link_type, struct parsed *parsed)
{
    switch (link_type) {
    case LINK_TYPE_ETHERNET:
        return LAYER_ETHERNET;
    case LINK_TYPE_NULL:
    case LINK_TYPE_LOOP:
        return LAYER_LOOPBACK;
    case LINK_TYPE_PPP:
    case LINK_TYPE_PPP_HDLC:
        return LAYER_PPP;
    case LINK_TYPE_PPPOE:
        return LAYER_PPPOE;
    case LINK_TYPE_CISCO_HDLC:
        return LAYER_CISCO_HDLC;
    case LINK_TYPE_SLL:
        return LAYER_SLL;
    case LINK_TYPE_SLL2:
        return LAYER_SLL2;
    case LINK_TYPE_RAW_IP:
    case LINK_TYPE_OLD_RAW_IP:
    case LINK_TYPE_OPENBSD_RAW_IP:
    case LINK_TYPE_IPV4:
    case LINK_TYPE_IPV6:
        return LAYER_RAW_IP;
    default:
        return reject_non_ip(parsed, REASON_LINK_TYPE + link_type);
    }
}

bool link_type_is_known(uint32_t link_type)
{
    return layer_of_link_type(link_type, &(struct parsed){0}) != LAYER_END;
}

enum layer decode_raw_ip(struct cursor *cursor, struct parsed *parsed)
{
    (void)parsed;
    return cursor->captured_bytes && cursor->at[0] >> 4 == 6 ? LAYER_IPV6 : LAYER_IPV4;
}

/* An address family, in the byte order and numbering of the system that captured. */
enum layer decode_loopback(struct cursor *cursor, struct parsed *parsed)
{
    enum { INET = 2, LINUX_INET6 = 10, BSD_INET6 = 24, FREEBSD_INET6 = 28, DARWIN_INET6 = 30 };
    const uint8_t *family = cursor_take(cursor, 4);

    if (!family)
        return reject_malformed(parsed, REASON_SHORT_LINK);
    switch (family[0] | family[3]) {
    case INET:
    case LINUX_INET6:
    case BSD_INET6:
    case FREEBSD_INET6:
    case DARWIN_INET6:
        return LAYER_RAW_IP;
    default:
        return reject_non_ip(parsed, REASON_OTHER_FAMILY);
    }
}

static enum layer decode_cooked(struct cursor *cursor, struct parsed *parsed, uint32_t bytes,
                                uint32_t protocol_at)
{
    enum { LINUX_ETHERNET = 3, LINUX_LLC = 4, LINUX_LAST = 0x05ff };
    const uint8_t *header = cursor_take(cursor, bytes);

    if (!header)
        return reject_malformed(parsed, REASON_SHORT_LINK);

    const uint16_t protocol = load_be16(header + protocol_at);

    if (protocol == LINUX_ETHERNET)
        return LAYER_ETHERNET;
    if (protocol <= LINUX_LAST && protocol != LINUX_LLC)
        return reject_non_ip(parsed, REASON_OTHER_FAMILY);
    return layer_of_ethertype(protocol, parsed);
}

enum layer decode_sll(struct cursor *cursor, struct parsed *parsed)
{
    return decode_cooked(cursor, parsed, 16, 14);
}

enum layer decode_sll2(struct cursor *cursor, struct parsed *parsed)
{
    return decode_cooked(cursor, parsed, 20, 0);
}

enum layer decode_cisco_hdlc(struct cursor *cursor, struct parsed *parsed)
{
    enum { SLARP = 0x8035 };
    const uint8_t *header = cursor_take(cursor, 4);

    if (!header)
        return reject_malformed(parsed, REASON_SHORT_LINK);

    const uint16_t type = load_be16(header + 2);

    if (type == SLARP)
        return reject_non_ip(parsed, REASON_SLARP);
    return type == TYPE_BRIDGED ? LAYER_ETHERNET : layer_of_ethertype(type, parsed);
}

enum layer decode_pppoe(struct cursor *cursor, struct parsed *parsed)
{
    return cursor_take(cursor, 6) ? LAYER_PPP : reject_malformed(parsed, REASON_SHORT_PPP);
}

/* The address and control bytes may be left out, and the protocol may be cut to its odd byte. */
enum layer decode_ppp(struct cursor *cursor, struct parsed *parsed)
{
    enum { FRAMING = 0xff03, CISCO_UNICAST = 0x0f00, CISCO_BROADCAST = 0x8f00 };
    enum { PPP_MPLS = 0x0281, PPP_MPLS_MULTICAST = 0x0283, PPP_CONTROL_FIRST = 0x8000 };
    const uint16_t start = cursor->captured_bytes >= 2 ? load_be16(cursor->at) : 0;

    if (start == CISCO_UNICAST || start == CISCO_BROADCAST)
        return LAYER_CISCO_HDLC;
    if (start == FRAMING)
        cursor_skip(cursor, 2);
    if (cursor->captured_bytes < 2)
        return reject_malformed(parsed, REASON_SHORT_PPP);

    const bool compressed = cursor->at[0] & 1;
    const uint16_t protocol = compressed ? cursor->at[0] : load_be16(cursor->at);

    cursor_skip(cursor, compressed ? 1 : 2);
    if (protocol == PPP_IPV4 || protocol == PPP_IPV6)
        return LAYER_RAW_IP;
    if (protocol == PPP_MPLS || protocol == PPP_MPLS_MULTICAST)
        return LAYER_MPLS;
    return reject_non_ip(parsed,
                         protocol >= PPP_CONTROL_FIRST ? REASON_PPP_CONTROL : REASON_PPP_OTHER);
}
