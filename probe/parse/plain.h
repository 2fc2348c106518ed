/*
 * The fast parser: Ethernet with at most one VLAN tag, IPv4 without options or IPv6 without
 * extensions, and TCP or UDP. It declines whatever it is not sure of, and where it accepts, it
 * agrees with parse_packet(). So a new encapsulation over these must be declined here.
 */
#pragma once

#include "probe/parse/hints.h"
#include "probe/parse/wire.h"

enum plain_kind { PLAIN_DECLINED, PLAIN_IPV4, PLAIN_IPV6 };

struct plain {
    const uint8_t *addresses; /* the source's, then the destination's */
    const uint8_t *ports;     /* likewise */
    uint32_t ip_bytes;
    uint16_t vlan;
    uint8_t proto;
    uint8_t tcp_flags;
};

/* TCP and UDP take one path, since their order on a link cannot be predicted. */
ALWAYS_INLINE bool plain_transport(const struct parser *parser, const struct packet *packet,
                                   uint32_t ip_at, uint32_t ip_header, struct plain *plain)
{
    static const struct {
        _Alignas(4) uint8_t header_bytes;
        uint8_t flags_at, flags_mask, has_tunnels;
    } transports[256] = {
        [IPPROTO_TCP] = {TCP_BYTES, TCP_FLAGS_AT, 0xff, 0},
        [IPPROTO_UDP] = {UDP_BYTES, 0, 0, 1},
    };
    const uint32_t header_bytes = transports[plain->proto].header_bytes;

    if (UNLIKELY(!header_bytes || ip_at + ip_header + header_bytes > packet->captured_bytes ||
                 plain->ip_bytes < ip_header + header_bytes ||
                 ip_at + plain->ip_bytes > packet->wire_bytes))
        return false;
    plain->ports = packet->data + ip_at + ip_header;
    plain->tcp_flags =
        plain->ports[transports[plain->proto].flags_at] & transports[plain->proto].flags_mask;

    if (!transports[plain->proto].has_tunnels)
        return true;
    return !parser->udp_layers[load_be16(plain->ports)] &&
           !parser->udp_layers[load_be16(plain->ports + 2)] &&
           (ip_at + ip_header + UDP_BYTES + 4 > packet->captured_bytes ||
            !has_wireguard_type(plain->ports + UDP_BYTES));
}

ALWAYS_INLINE enum plain_kind plain_ip(const struct parser *parser, const struct packet *packet,
                                       uint32_t ip_at, struct plain *plain)
{
    const uint8_t *ip = packet->data + ip_at;
    const uint16_t type = load16(ip - 2);

    if (type == htobe16(TYPE_IPV4)) {
        if (UNLIKELY(ip[0] != 0x45 ||
                     load16(ip + 6) & htobe16(IPV4_MORE_FRAGMENTS | IPV4_OFFSET_MASK)))
            return PLAIN_DECLINED;
        plain->ip_bytes = load_be16(ip + 2);
        plain->proto = ip[9];
        plain->addresses = ip + 12;
        return plain_transport(parser, packet, ip_at, IPV4_BYTES, plain) ? PLAIN_IPV4
                                                                         : PLAIN_DECLINED;
    }
    if (type == htobe16(TYPE_IPV6) && ip[0] >> 4 == 6) {
        plain->ip_bytes = IPV6_BYTES + load_be16(ip + 4);
        plain->proto = ip[6];
        plain->addresses = ip + 8;
        return plain_transport(parser, packet, ip_at, IPV6_BYTES, plain) ? PLAIN_IPV6
                                                                         : PLAIN_DECLINED;
    }
    return PLAIN_DECLINED;
}

ALWAYS_INLINE enum plain_kind parse_plain(const struct parser *parser, const struct packet *packet,
                                          struct plain *plain)
{
    if (UNLIKELY(packet->captured_bytes < ETHERNET_BYTES + IPV4_BYTES + UDP_BYTES))
        return PLAIN_DECLINED;
    if (load16(packet->data + ETHERNET_BYTES - 2) != htobe16(TYPE_VLAN)) {
        plain->vlan = VLAN_NONE;
        return plain_ip(parser, packet, ETHERNET_BYTES, plain);
    }
    plain->vlan = load_be16(packet->data + ETHERNET_BYTES) & VLAN_ID_MASK;
    return plain_ip(parser, packet, ETHERNET_BYTES + VLAN_BYTES, plain);
}
