/*
 * What the decoders share. A decoder checks its header's length, notes what it learns, steps over
 * the header, and names the layer that follows. parse.c runs them in a loop, so nothing recurses.
 */
#pragma once

#include "probe/parse/fragments.h"
#include "probe/parse/wire.h"

enum layer {
    LAYER_END,
    LAYER_ETHERNET,
    LAYER_VLAN,
    LAYER_VN_TAG,
    LAYER_FABRIC_TAG,
    LAYER_FABRICPATH,
    LAYER_TIMESTAMP,
    LAYER_BACKBONE,
    LAYER_MACSEC,
    LAYER_LLC,
    LAYER_MPLS,
    LAYER_PPPOE,
    LAYER_PPP,
    LAYER_CISCO_HDLC,
    LAYER_SLL,
    LAYER_SLL2,
    LAYER_LOOPBACK,
    LAYER_RAW_IP,
    LAYER_IPV4,
    LAYER_IPV6,
    LAYER_EXTENSION,
    LAYER_IPV6_FRAGMENT,
    LAYER_GRE,
    LAYER_GRE_METADATA,
    LAYER_ERSPAN,
    LAYER_ETHERIP,
    LAYER_VXLAN,
    LAYER_GENEVE,
    LAYER_MPLS_UDP,
    LAYER_GTP,
    LAYER_L2TP,
    LAYER_L2TP_SESSION,
    LAYER_TZSP,
    LAYER_IPSEC_UDP,
    LAYER_WIREGUARD,
    LAYER_TCP,
    LAYER_UDP,
    LAYER_SCTP,
    LAYER_ICMP,
    LAYER_ICMPV6,
    LAYER_COUNT,
};

/* A fragmented packet in a tunnel whose own packets are fragmented too. */
enum { FIRST_FRAGMENTS_MAX = 2 };

/* The rest of a frame, and what the layers so far leave for the later ones. */
struct cursor {
    const uint8_t *frame, *at;
    uint32_t captured_bytes; /* readable at `at` */
    uint32_t wire_bytes;     /* on the link; never fewer than are captured */

    struct parser *parser;
    int64_t time_ns;

    /* The tunnel that was entered last. It counts only once an IP header is found inside. */
    uint8_t tunnel;
    uint32_t tunnel_id;
    uint32_t unsliced_bytes; /* of the frame inside, where the tunnel says; else 0 */

    struct fragment_key first_fragments[FIRST_FRAGMENTS_MAX];
    unsigned first_fragment_count;
};

static inline void cursor_skip(struct cursor *cursor, uint32_t captured_bytes)
{
    cursor->at += captured_bytes;
    cursor->captured_bytes -= captured_bytes;
    cursor->wire_bytes -= captured_bytes;
}

/* Steps over a header and returns it, or NULL if it was not captured whole. */
static inline const uint8_t *cursor_take(struct cursor *cursor, uint32_t bytes)
{
    const uint8_t *header = cursor->at;

    if (cursor->captured_bytes < bytes)
        return NULL;
    cursor_skip(cursor, bytes);
    return header;
}

/* Leaves out what follows a packet of this length, such as padding. */
static inline void cursor_limit(struct cursor *cursor, uint32_t bytes)
{
    if (cursor->wire_bytes > bytes)
        cursor->wire_bytes = bytes;
    if (cursor->captured_bytes > bytes)
        cursor->captured_bytes = bytes;
}

static inline enum layer enter_tunnel(struct cursor *cursor, enum tunnel_kind tunnel, uint32_t id,
                                      enum layer next)
{
    cursor->tunnel = (uint8_t)tunnel;
    cursor->tunnel_id = id;
    return next;
}

/* What is wrong inside a tunnel rejects nothing: the frame stays in the tunnel's own flow. */
static inline enum layer reject(struct parsed *parsed, enum parse_verdict verdict, uint32_t reason)
{
    if (!parsed->ip_header) {
        parsed->verdict = verdict;
        parsed->reason = reason;
    }
    return LAYER_END;
}

static inline enum layer reject_malformed(struct parsed *parsed, enum reason reason)
{
    return reject(parsed, VERDICT_MALFORMED, reason);
}

static inline enum layer reject_non_ip(struct parsed *parsed, uint32_t reason)
{
    return reject(parsed, VERDICT_NON_IP, reason);
}

typedef enum layer decoder(struct cursor *cursor, struct parsed *parsed);

/* The decoders that a frame went through. One more step, of LAYER_END, has where they stopped. */
struct trace {
    struct step {
        uint32_t at;
        uint8_t layer;
        uint8_t tunnel; /* the cursor's, on the way in */
    } steps[PARSE_LAYERS_MAX + 1];
    unsigned count; /* 0 if there are too many */
    uint32_t captured_bytes;
};

/* parse.c. It leaves the memory of fragments as it is. */
void parse_trace(struct parser *parser, uint32_t link_type, const struct packet *packet,
                 struct parsed *parsed, struct trace *trace);
bool delivery_uses(enum mirror_delivery delivery, enum tunnel_kind tunnel);

/* link.c */
enum layer layer_of_link_type(uint32_t link_type, struct parsed *parsed);
decoder decode_pppoe, decode_ppp, decode_cisco_hdlc, decode_sll, decode_sll2, decode_loopback,
    decode_raw_ip;

/* ethernet.c */
enum layer layer_of_ethertype(uint16_t type, struct parsed *parsed);
enum layer layer_of_tunnel_type(uint16_t type, struct parsed *parsed);
decoder decode_ethernet, decode_vlan, decode_vn_tag, decode_fabric_tag, decode_fabricpath,
    decode_timestamp, decode_backbone, decode_macsec, decode_llc, decode_mpls;

/* ip.c */
decoder decode_ipv4, decode_ipv6, decode_extension, decode_ipv6_fragment;

/* tunnel.c */
decoder decode_gre, decode_gre_metadata, decode_erspan, decode_etherip, decode_l2tp_session;

/* udp_tunnel.c */
decoder decode_vxlan, decode_geneve, decode_mpls_udp, decode_gtp, decode_l2tp, decode_tzsp,
    decode_ipsec_udp, decode_wireguard;
bool looks_like_wireguard(const struct cursor *cursor);

/* transport.c */
decoder decode_tcp, decode_udp, decode_sctp, decode_icmp, decode_icmpv6;
