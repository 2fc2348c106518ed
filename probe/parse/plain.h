/*
 * The fast parser: Ethernet with at most one VLAN tag, IPv4 without options or IPv6 without
 * extensions, and TCP or UDP. It declines whatever it is not sure of, and where it accepts, it
 * agrees with parse_packet(). So a new encapsulation over these must be declined here.
 */
#pragma once

#include "probe/parse/wire.h"

enum plain_kind { PLAIN_DECLINED, PLAIN_IPV4, PLAIN_IPV6 };

struct plain {
    const uint8_t *addresses; /* the source's, then the destination's */
    uint32_t ip_bytes;
    uint16_t port[2];
    uint16_t vlan;
    uint8_t proto;
    uint8_t tcp_flags;
};

/* TCP and UDP take one path, since their order on a link cannot be predicted. */
static inline bool plain_transport(const struct packet *packet, uint32_t ip_at, uint32_t ip_header,
                                   struct plain *plain)
{
    const uint32_t is_tcp = plain->proto == IPPROTO_TCP, is_udp = plain->proto == IPPROTO_UDP;
    const uint32_t headers = ip_header + UDP_BYTES + is_tcp * (TCP_BYTES - UDP_BYTES);

    if (is_tcp + is_udp == 0 || ip_at + headers > packet->captured_bytes ||
        plain->ip_bytes < headers || ip_at + plain->ip_bytes > packet->wire_bytes)
        return false;

    const uint8_t *transport = packet->data + ip_at + ip_header;

    plain->port[0] = load_be16(transport);
    plain->port[1] = load_be16(transport + 2);
    plain->tcp_flags = (uint8_t)(transport[-is_tcp & TCP_FLAGS_AT] & -is_tcp);
    return true;
}

__attribute__((always_inline)) static inline enum plain_kind
parse_plain(const struct packet *packet, struct plain *plain)
{
    if (packet->captured_bytes < ETHERNET_BYTES + IPV4_BYTES + UDP_BYTES)
        return PLAIN_DECLINED;

    uint32_t ip_at = ETHERNET_BYTES;
    uint16_t type = load_be16(packet->data + ip_at - 2);

    plain->vlan = VLAN_NONE;
    if (type == TYPE_VLAN) {
        plain->vlan = load_be16(packet->data + ip_at) & VLAN_ID_MASK;
        type = load_be16(packet->data + ip_at + 2);
        ip_at += VLAN_BYTES;
    }

    const uint8_t *ip = packet->data + ip_at;

    if (type == TYPE_IPV4) {
        if (ip[0] != 0x45 || load_be16(ip + 6) & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET_MASK))
            return PLAIN_DECLINED;
        plain->ip_bytes = load_be16(ip + 2);
        plain->proto = ip[9];
        plain->addresses = ip + 12;
        return plain_transport(packet, ip_at, IPV4_BYTES, plain) ? PLAIN_IPV4 : PLAIN_DECLINED;
    }
    if (type == TYPE_IPV6 && ip[0] >> 4 == 6) {
        plain->ip_bytes = IPV6_BYTES + load_be16(ip + 4);
        plain->proto = ip[6];
        plain->addresses = ip + 8;
        return plain_transport(packet, ip_at, IPV6_BYTES, plain) ? PLAIN_IPV6 : PLAIN_DECLINED;
    }
    return PLAIN_DECLINED;
}
