/* Link layers and their tags. */
#include "probe/parse/decode.h"

enum { ETHERTYPE_FIRST = 0x0600 }; /* a smaller value is an 802.3 length */

enum layer layer_of_link_type(uint32_t link_type, struct parsed *parsed)
{
    switch (link_type) {
    case LINK_TYPE_ETHERNET:
        return LAYER_ETHERNET;
    default:
        return reject_non_ip(parsed, REASON_LINK_TYPE);
    }
}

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
        return LAYER_VLAN;
    default:
        return reject_non_ip(parsed, type < ETHERTYPE_FIRST ? REASON_LLC : type);
    }
}

enum layer decode_ethernet(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < ETHERNET_BYTES)
        return reject_malformed(parsed, REASON_SHORT_ETHERNET);
    cursor_skip(cursor, ETHERNET_BYTES);
    return layer_of_ethertype(load_be16(header + 12), parsed);
}

enum layer decode_vlan(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *tag = cursor->at;

    if (cursor->captured_bytes < VLAN_BYTES)
        return reject_malformed(parsed, REASON_SHORT_VLAN);
    if (parsed->vlan == VLAN_NONE)
        parsed->vlan = load_be16(tag) & VLAN_ID_MASK;
    cursor_skip(cursor, VLAN_BYTES);
    return layer_of_ethertype(load_be16(tag + 2), parsed);
}
