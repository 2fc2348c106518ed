/* Packets on their way from a source to a meter. The bytes stay the source's. */
#pragma once

#include <stdint.h>

enum {
    BURST_MAX = 64,
    LINK_TYPE_ETHERNET = 1, /* link types are tcpdump.org's LINKTYPE_ values */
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
