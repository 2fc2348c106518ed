/*
 * The general parser: any frame to a flow, or to the reason why it is in none. Each protocol has
 * one small decoder (decode.h). plain.h is the short cut for the frames that most traffic is.
 */
#pragma once

#include "common/burst.h"
#include "proto/records.h"

enum verdict { VERDICT_FLOW, VERDICT_NON_IP, VERDICT_MALFORMED };

/* Why a frame is in no flow. A value below REASON_FIRST is an EtherType that we do not decode. */
enum reason {
    REASON_FIRST = 0x10000,
    REASON_LINK_TYPE = REASON_FIRST,
    REASON_LLC,
    REASON_TOO_DEEP,
    REASON_SHORT_ETHERNET,
    REASON_SHORT_VLAN,
    REASON_SHORT_IPV4,
    REASON_IPV4_VERSION,
    REASON_IPV4_HEADER_LENGTH,
    REASON_IPV4_TOTAL_LENGTH,
    REASON_SHORT_IPV6,
    REASON_IPV6_VERSION,
    REASON_SHORT_TCP,
    REASON_SHORT_UDP,
    REASON_END,
};

/* What a packet says about its sender's role. */
enum greeting {
    GREETING_NONE = 0,
    GREETING_REQUEST = 1 << 0, /* a SYN or an echo request */
    GREETING_ANSWER = 1 << 1,  /* a SYN-ACK or an echo reply */
};

enum { PARSE_LAYERS_MAX = 32, REASON_TEXT_SIZE = 24 };

/* Pairs are source, then destination. */
struct parsed {
    uint8_t verdict; /* enum verdict */
    uint32_t reason; /* enum reason, or an EtherType; only without a flow */

    struct addr addr[2];
    uint16_t port[2];
    uint8_t proto;
    uint8_t tcp_flags;
    uint8_t greeting; /* enum greeting */
    bool encrypted;
    uint32_t ip_bytes; /* never more than the frame's length */

    uint16_t vlan;  /* the outermost, or VLAN_NONE */
    uint8_t tunnel; /* enum tunnel_kind; without one, its id and ends are zero */
    uint32_t tunnel_id;
    struct addr outer[2];
};

void parse_packet(uint32_t link_type, const struct packet *packet, struct parsed *parsed);

/* A tally's label: "ARP", "EtherType 0x88b5", "short IPv4 header". */
const char *reason_label(uint32_t reason, char text[REASON_TEXT_SIZE]);
