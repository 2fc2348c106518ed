/* IPv4 and IPv6. A packet that claims more bytes than its frame had is given the frame's. */
#include "probe/parse/decode.h"

enum layer decode_ipv4(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < IPV4_BYTES)
        return reject_malformed(parsed, REASON_SHORT_IPV4);
    if (header[0] >> 4 != 4)
        return reject_malformed(parsed, REASON_IPV4_VERSION);

    const uint32_t header_bytes = (header[0] & 0x0fU) * 4;
    /* Segmentation offload leaves the length zero. */
    const uint32_t total_bytes = load_be16(header + 2) ?: cursor->wire_bytes;

    if (header_bytes < IPV4_BYTES || header_bytes > cursor->wire_bytes)
        return reject_malformed(parsed, REASON_IPV4_HEADER_LENGTH);
    if (total_bytes < header_bytes)
        return reject_malformed(parsed, REASON_IPV4_TOTAL_LENGTH);

    cursor_limit(cursor, total_bytes);
    parsed->ip_bytes = cursor->wire_bytes;
    parsed->proto = header[9];
    parsed->addr[0] = addr_from_ipv4(header + 12);
    parsed->addr[1] = addr_from_ipv4(header + 16);

    /* Only a first fragment has the transport header. */
    if (load_be16(header + 6) & IPV4_OFFSET_MASK || cursor->captured_bytes < header_bytes)
        return LAYER_END;
    cursor_skip(cursor, header_bytes);
    return layer_of_protocol(parsed->proto);
}

enum layer decode_ipv6(struct cursor *cursor, struct parsed *parsed)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < IPV6_BYTES)
        return reject_malformed(parsed, REASON_SHORT_IPV6);
    if (header[0] >> 4 != 6)
        return reject_malformed(parsed, REASON_IPV6_VERSION);

    const uint32_t payload_bytes = load_be16(header + 4);

    /* Offload and jumbograms leave the length zero. */
    if (payload_bytes || header[6] == IPPROTO_NONE)
        cursor_limit(cursor, IPV6_BYTES + payload_bytes);
    parsed->ip_bytes = cursor->wire_bytes;
    parsed->proto = header[6];
    memcpy(parsed->addr, header + 8, sizeof parsed->addr);
    cursor_skip(cursor, IPV6_BYTES);
    return layer_of_protocol(parsed->proto);
}
