#include "probe/parse/parse.h"

#include <stdlib.h>

#include "common/memory.h"
#include "probe/parse/decode.h"

static decoder *const decoders[LAYER_COUNT] = {
    [LAYER_ETHERNET] = decode_ethernet,
    [LAYER_VLAN] = decode_vlan,
    [LAYER_FABRIC_TAG] = decode_fabric_tag,
    [LAYER_BACKBONE] = decode_backbone,
    [LAYER_MACSEC] = decode_macsec,
    [LAYER_LLC] = decode_llc,
    [LAYER_MPLS] = decode_mpls,
    [LAYER_PPPOE] = decode_pppoe,
    [LAYER_PPP] = decode_ppp,
    [LAYER_CISCO_HDLC] = decode_cisco_hdlc,
    [LAYER_SLL] = decode_sll,
    [LAYER_SLL2] = decode_sll2,
    [LAYER_LOOPBACK] = decode_loopback,
    [LAYER_RAW_IP] = decode_raw_ip,
    [LAYER_IPV4] = decode_ipv4,
    [LAYER_IPV6] = decode_ipv6,
    [LAYER_EXTENSION] = decode_extension,
    [LAYER_IPV6_FRAGMENT] = decode_ipv6_fragment,
    [LAYER_GRE] = decode_gre,
    [LAYER_ERSPAN] = decode_erspan,
    [LAYER_ETHERIP] = decode_etherip,
    [LAYER_VXLAN] = decode_vxlan,
    [LAYER_GENEVE] = decode_geneve,
    [LAYER_TCP] = decode_tcp,
    [LAYER_UDP] = decode_udp,
    [LAYER_SCTP] = decode_sctp,
    [LAYER_ICMP] = decode_icmp,
    [LAYER_ICMPV6] = decode_icmpv6,
};

static void watch_ports(struct parser *parser, struct port_list *list,
                        const struct port_list *given, struct port_list usual)
{
    *list = given && given->count ? *given : usual;
    for (size_t i = 0; i < list->count; i++)
        parser->suspect_ports[list->ports[i] & UINT8_MAX] = 1;
}

void parser_init(struct parser *parser, const struct mirror_config *config)
{
    parser->fragments = fragments_new();
    parser_configure(parser, config);
}

void parser_configure(struct parser *parser, const struct mirror_config *config)
{
    *parser = (struct parser){.fragments = parser->fragments};
    parser->suspect_ports[PORT_IPSEC & UINT8_MAX] = 1;
    /* IANA's, that of the generic protocol extension, and Linux's. */
    watch_ports(parser, &parser->vxlan_ports, config ? &config->vxlan_ports : NULL,
                (struct port_list){{4789, 4790, 8472}, 3});
    watch_ports(parser, &parser->geneve_ports, config ? &config->geneve_ports : NULL,
                (struct port_list){{6081}, 1});
}

void parser_destroy(struct parser *parser)
{
    free(parser->fragments);
}

static enum layer begin(struct cursor *cursor, struct parser *parser, uint32_t link_type,
                        const struct packet *packet, struct parsed *parsed)
{
    cursor->at = packet->data;
    cursor->captured_bytes = MIN_OF(packet->captured_bytes, packet->wire_bytes);
    cursor->wire_bytes = packet->wire_bytes;
    cursor->parser = parser;
    cursor->time_ns = packet->time_ns;
    cursor->tunnel = TUNNEL_NONE;
    cursor->tunnel_id = cursor->first_fragment_count = 0;
    *parsed = (struct parsed){.verdict = VERDICT_FLOW, .vlan = VLAN_NONE};
    return layer_of_link_type(link_type, parsed);
}

void parse_packet(struct parser *parser, uint32_t link_type, const struct packet *packet,
                  struct parsed *parsed)
{
    struct cursor cursor;
    enum layer layer = begin(&cursor, parser, link_type, packet, parsed);

    for (unsigned depth = 0; layer != LAYER_END && depth < PARSE_LAYERS_MAX; depth++)
        layer = decoders[layer](&cursor, parsed);
    if (layer != LAYER_END) {
        parsed->verdict = VERDICT_MALFORMED;
        parsed->reason = REASON_TOO_DEEP;
    }
    for (unsigned i = 0; i < cursor.first_fragment_count; i++)
        fragments_remember(parser->fragments, &cursor.first_fragments[i], packet->time_ns, parsed);
}

bool parse_erspan(struct parser *parser, uint32_t link_type, const struct packet *packet,
                  struct packet *mirrored)
{
    struct cursor cursor;
    struct parsed parsed;
    enum layer layer = begin(&cursor, parser, link_type, packet, &parsed);

    for (unsigned depth = 0; layer != LAYER_END && depth < PARSE_LAYERS_MAX; depth++) {
        if (layer == LAYER_ETHERNET && cursor.tunnel == TUNNEL_ERSPAN) {
            *mirrored = (struct packet){cursor.at, packet->time_ns, cursor.captured_bytes,
                                        cursor.wire_bytes};
            return cursor.wire_bytes > 0;
        }
        layer = decoders[layer](&cursor, &parsed);
    }
    return false;
}

uint32_t parse_stated_bytes(struct parser *parser, const struct packet *frame)
{
    struct cursor cursor;
    struct parsed parsed;
    enum layer layer = begin(&cursor, parser, LINK_TYPE_ETHERNET, frame, &parsed);

    for (unsigned depth = 0; layer != LAYER_END && depth < PARSE_LAYERS_MAX; depth++) {
        layer = decoders[layer](&cursor, &parsed);
        if (parsed.ip_header)
            return (uint32_t)(parsed.ip_header - frame->data) + ip_stated_bytes(parsed.ip_header);
    }
    return 0;
}
