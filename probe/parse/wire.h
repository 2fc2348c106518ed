/* The numbers of the protocols that both the general parser and the templates read. */
#pragma once

#include <netinet/in.h>

#include "probe/parse/bytes.h"
#include "probe/parse/parse.h"

enum {
    ETHERNET_BYTES = 14,
    VLAN_BYTES = 4,
    FABRICPATH_BYTES = 16, /* before the frame that it carries */
    IPV4_BYTES = 20,
    IPV6_BYTES = 40,
    TCP_BYTES = 20,
    UDP_BYTES = 8,

    TYPE_IPV4 = 0x0800,
    TYPE_BRIDGED = 0x6558, /* an Ethernet frame */
    TYPE_VLAN = 0x8100,
    TYPE_IPV6 = 0x86dd,
    TYPE_WCCP = 0x883e,
    TYPE_MPLS = 0x8847,
    TYPE_SERVICE_VLAN = 0x88a8,
    TYPE_FABRICPATH = 0x8903,
    TYPE_CISCO_METADATA = 0x8909,
    TYPE_OLD_QINQ = 0x9100,

    PPP_IPV4 = 0x0021,
    PPP_IPV6 = 0x0057,

    VLAN_ID_MASK = 0x0fff,
    IPV4_OFFSET_MASK = 0x1fff,
    IPV4_MORE_FRAGMENTS = 0x2000,

    GRE_CHECKSUM = 0x8000,
    GRE_ROUTING = 0x4000,
    GRE_KEY = 0x2000,
    GRE_SEQUENCE = 0x1000,
    GRE_ACKNOWLEDGEMENT = 0x0080, /* in PPTP's version 1 */
    GRE_VERSION_MASK = 0x0007,

    TCP_FLAGS_AT = 13,
    TCP_FLAG_SYN = 0x02,
    TCP_FLAG_ACK = 0x10,
};

/* The length that an IPv4 or IPv6 header gives its packet. */
static inline uint32_t ip_stated_bytes(const uint8_t *header)
{
    return header[0] >> 4 == 6 ? IPV6_BYTES + load_be16(header + 4) : load_be16(header + 2);
}

/* Its messages start with a type from 1 to 4 and three zero bytes. */
static inline bool has_wireguard_type(const uint8_t *message)
{
    return le32toh(load32(message)) - 1 < 4;
}

/* A table, because a branch on SYN is one that the processor often gets wrong. */
static inline uint8_t tcp_greeting(uint8_t flags)
{
    static const uint8_t greetings[] = {
        [TCP_FLAG_SYN] = GREETING_REQUEST,
        [TCP_FLAG_SYN | TCP_FLAG_ACK] = GREETING_ANSWER,
    };

    return greetings[flags & (TCP_FLAG_SYN | TCP_FLAG_ACK)];
}
