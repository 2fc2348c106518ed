/* Packets on their way from a source to a meter. The bytes stay the source's. */
#pragma once

#include <stdint.h>

enum { BURST_MAX = 64 };

/* tcpdump.org's LINKTYPE_ values, and two DLT_ values that old files hold in their place. */
enum link_type {
    LINK_TYPE_NULL = 0,
    LINK_TYPE_ETHERNET = 1,
    LINK_TYPE_PPP = 9,
    LINK_TYPE_OLD_RAW_IP = 12,
    LINK_TYPE_OPENBSD_RAW_IP = 14,
    LINK_TYPE_PPP_HDLC = 50,
    LINK_TYPE_PPPOE = 51,
    LINK_TYPE_RAW_IP = 101,
    LINK_TYPE_CISCO_HDLC = 104,
    LINK_TYPE_LOOP = 108,
    LINK_TYPE_SLL = 113,
    LINK_TYPE_IPV4 = 228,
    LINK_TYPE_IPV6 = 229,
    LINK_TYPE_SLL2 = 276,
};

struct packet {
    const uint8_t *data;
    int64_t time_ns;
    uint32_t captured_bytes; /* readable at `data` */
    uint32_t wire_bytes;     /* the frame's length on the link */
};

struct burst {
    uint32_t count;
    uint32_t link_type;
    struct packet packets[BURST_MAX];
};
