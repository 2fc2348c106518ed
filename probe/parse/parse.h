/*
 * The general parser: any frame to a flow, or to the reason why it is in none. Each protocol has
 * one small decoder (decode.h). It teaches templates.h, which then reads most frames.
 */
#pragma once

#include "common/burst.h"
#include "common/config.h"
#include "proto/records.h"

enum parse_verdict { VERDICT_FLOW, VERDICT_NON_IP, VERDICT_MALFORMED };

/* Why a frame is in no flow. A value below REASON_FIRST is an EtherType that we do not decode. */
enum reason {
    REASON_FIRST = 0x10000,
    REASON_LLC = REASON_FIRST,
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
    REASON_SHORT_SCTP,
    REASON_SHORT_LINK,
    REASON_SHORT_TAG,
    REASON_SHORT_MPLS,
    REASON_SHORT_PPP,
    REASON_PPP_CONTROL,
    REASON_PPP_OTHER,
    REASON_SLARP,
    REASON_OTHER_FAMILY,
    REASON_LINK_TYPE = 0x20000, /* plus one that we do not decode */
};

/* What a packet says about its sender's role. */
enum greeting {
    GREETING_NONE = 0,
    GREETING_REQUEST = 1 << 0, /* a SYN, an SCTP INIT or an echo request */
    GREETING_ANSWER = 1 << 1,  /* a SYN-ACK, an INIT ACK or an echo reply */
};

enum { PARSE_LAYERS_MAX = 32, REASON_TEXT_SIZE = 64 };

/* Pairs are source, then destination. */
struct parsed {
    uint8_t verdict; /* enum parse_verdict */
    uint32_t reason; /* enum reason, or an EtherType; only without a flow */

    struct addr addr[2];
    uint16_t port[2];
    uint8_t proto;
    uint8_t tcp_flags;
    uint8_t greeting; /* enum greeting */
    bool encrypted;
    uint32_t ip_bytes;     /* never more than the frame's length */
    uint32_t stated_bytes; /* the frame's length by its outermost IP header, or 0 without one */

    uint16_t vlan;  /* the outermost, or VLAN_NONE */
    uint8_t tunnel; /* enum tunnel_kind; without one, its id and ends are zero */
    uint32_t tunnel_id;
    struct addr outer[2];

    /* In the frame: the innermost IP header, and what follows its extensions, or NULL. */
    const uint8_t *ip_header, *payload;
    uint32_t payload_bytes, payload_captured_bytes;
    bool later_fragment;
};

/* A link's tunnel ports and recent fragments. It belongs to one thread. */
struct parser {
    uint8_t udp_layers[UINT16_MAX + 1];           /* by port: the enum layer of its tunnel, or 0 */
    uint64_t tunnel_ports[(UINT16_MAX + 1) / 64]; /* the same as bits, which stay in cache */
    enum mirror_delivery delivery;
    struct fragments *fragments;
};

/* A NULL `config` gives the usual ports. */
void parser_init(struct parser *parser, const struct mirror_config *config);
void parser_configure(struct parser *parser, const struct mirror_config *config);
void parser_destroy(struct parser *parser);

void parse_packet(struct parser *parser, uint32_t link_type, const struct packet *packet,
                  struct parsed *parsed);

/* Finds the Ethernet frame in a remote mirror's packet, or as much as a first fragment holds. */
bool parse_mirrored(struct parser *parser, uint32_t link_type, const struct packet *packet,
                    struct packet *mirrored);

/* The size of a timestamp header among an Ethernet frame's tags, or 0; and where it starts. */
uint32_t parse_find_timestamp(const struct packet *frame, uint32_t *offset);

bool link_type_is_known(uint32_t link_type);

/* As parsed.stated_bytes. */
uint32_t parse_stated_bytes(struct parser *parser, uint32_t link_type, const struct packet *frame);

enum { PARSE_LAYER_KINDS_MAX = 64 };

/* A bit for each kind of header in the frame, and that kind's name: NULL if it is of no interest.
 */
uint64_t parse_list_layers(struct parser *parser, uint32_t link_type, const struct packet *frame);
const char *parse_layer_name(unsigned layer);

/* A tally's label: "ARP", "EtherType 0x88b5", "short IPv4 header". */
const char *reason_label(uint32_t reason, char text[REASON_TEXT_SIZE]);
