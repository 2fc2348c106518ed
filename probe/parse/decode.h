/*
 * What the decoders share. A decoder checks its header's length, notes what it learns, steps over
 * the header, and names the layer that follows. parse.c runs them in a loop, so nothing recurses.
 */
#pragma once

#include "probe/parse/wire.h"

enum layer {
    LAYER_END,
    LAYER_ETHERNET,
    LAYER_VLAN,
    LAYER_IPV4,
    LAYER_IPV6,
    LAYER_TCP,
    LAYER_UDP,
    LAYER_ICMP,
    LAYER_ICMPV6,
    LAYER_COUNT,
};

/* The rest of a frame. */
struct cursor {
    const uint8_t *at;
    uint32_t captured_bytes; /* readable at `at` */
    uint32_t wire_bytes;     /* on the link; never fewer than are captured */
};

static inline void cursor_skip(struct cursor *cursor, uint32_t captured_bytes)
{
    cursor->at += captured_bytes;
    cursor->captured_bytes -= captured_bytes;
    cursor->wire_bytes -= captured_bytes;
}

/* Leaves out what follows a packet of this length, such as padding. */
static inline void cursor_limit(struct cursor *cursor, uint32_t bytes)
{
    if (cursor->wire_bytes > bytes)
        cursor->wire_bytes = bytes;
    if (cursor->captured_bytes > bytes)
        cursor->captured_bytes = bytes;
}

static inline enum layer reject_malformed(struct parsed *parsed, enum reason reason)
{
    parsed->verdict = VERDICT_MALFORMED;
    parsed->reason = reason;
    return LAYER_END;
}

static inline enum layer reject_non_ip(struct parsed *parsed, uint32_t reason)
{
    parsed->verdict = VERDICT_NON_IP;
    parsed->reason = reason;
    return LAYER_END;
}

typedef enum layer decoder(struct cursor *cursor, struct parsed *parsed);

/* link.c */
enum layer layer_of_link_type(uint32_t link_type, struct parsed *parsed);
enum layer layer_of_ethertype(uint16_t type, struct parsed *parsed);
decoder decode_ethernet, decode_vlan;

/* ip.c */
decoder decode_ipv4, decode_ipv6;

/* transport.c */
enum layer layer_of_protocol(uint8_t proto);
decoder decode_tcp, decode_udp, decode_icmp, decode_icmpv6;
