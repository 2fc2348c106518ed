#include "probe/parse/parse.h"

#include <stdlib.h>

#include "common/memory.h"
#include "probe/parse/decode.h"

static decoder *const decoders[LAYER_COUNT] = {
    [LAYER_ETHERNET] = decode_ethernet,
    [LAYER_VLAN] = decode_vlan,
    [LAYER_VN_TAG] = decode_vn_tag,
    [LAYER_FABRIC_TAG] = decode_fabric_tag,
    [LAYER_FABRICPATH] = decode_fabricpath,
    [LAYER_TIMESTAMP] = decode_timestamp,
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
    [LAYER_GRE_METADATA] = decode_gre_metadata,
    [LAYER_ERSPAN] = decode_erspan,
    [LAYER_ETHERIP] = decode_etherip,
    [LAYER_VXLAN] = decode_vxlan,
    [LAYER_GENEVE] = decode_geneve,
    [LAYER_MPLS_UDP] = decode_mpls_udp,
    [LAYER_GTP] = decode_gtp,
    [LAYER_L2TP] = decode_l2tp,
    [LAYER_L2TP_SESSION] = decode_l2tp_session,
    [LAYER_TZSP] = decode_tzsp,
    [LAYER_IPSEC_UDP] = decode_ipsec_udp,
    [LAYER_WIREGUARD] = decode_wireguard,
    [LAYER_TCP] = decode_tcp,
    [LAYER_UDP] = decode_udp,
    [LAYER_SCTP] = decode_sctp,
    [LAYER_ICMP] = decode_icmp,
    [LAYER_ICMPV6] = decode_icmpv6,
};

static void assign_ports(struct parser *parser, enum layer layer, const struct port_list *given,
                         struct port_list usual)
{
    const struct port_list *list = given && given->count ? given : &usual;

    for (size_t i = 0; i < list->count; i++)
        parser->udp_layers[list->ports[i]] = (uint8_t)layer;
}

void parser_init(struct parser *parser, const struct mirror_config *config)
{
    parser->fragments = fragments_new();
    parser_configure(parser, config);
}

void parser_configure(struct parser *parser, const struct mirror_config *config)
{
    static const struct {
        uint16_t port;
        uint8_t layer;
    } fixed[] = {
        {1701, LAYER_L2TP},     {2152, LAYER_GTP},   {4500, LAYER_IPSEC_UDP},  {4754, LAYER_GRE},
        {6635, LAYER_MPLS_UDP}, {37008, LAYER_TZSP}, {51820, LAYER_WIREGUARD},
    };

    parser->delivery = config ? config->delivery : DELIVERY_DIRECT;
    memset(parser->udp_layers, LAYER_END, sizeof parser->udp_layers);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        parser->udp_layers[fixed[i].port] = fixed[i].layer;
    /* IANA's, that of the generic protocol extension, and Linux's. */
    assign_ports(parser, LAYER_VXLAN, config ? &config->vxlan_ports : NULL,
                 (struct port_list){{4789, 4790, 8472}, 3});
    assign_ports(parser, LAYER_GENEVE, config ? &config->geneve_ports : NULL,
                 (struct port_list){{6081}, 1});
    memset(parser->tunnel_ports, 0, sizeof parser->tunnel_ports);
    for (unsigned port = 0; port <= UINT16_MAX; port++)
        if (parser->udp_layers[port])
            parser->tunnel_ports[port / 64] |= UINT64_C(1) << port % 64;
}

void parser_destroy(struct parser *parser)
{
    free(parser->fragments);
}

static enum layer begin(struct cursor *cursor, struct parser *parser, uint32_t link_type,
                        const struct packet *packet, struct parsed *parsed)
{
    cursor->frame = cursor->at = packet->data;
    cursor->captured_bytes = MIN_OF(packet->captured_bytes, packet->wire_bytes);
    cursor->wire_bytes = packet->wire_bytes;
    cursor->parser = parser;
    cursor->time_ns = packet->time_ns;
    cursor->tunnel = TUNNEL_NONE;
    cursor->tunnel_id = cursor->unsliced_bytes = cursor->first_fragment_count = 0;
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

void parse_trace(struct parser *parser, uint32_t link_type, const struct packet *packet,
                 struct parsed *parsed, struct trace *trace)
{
    struct cursor cursor;
    enum layer layer = begin(&cursor, parser, link_type, packet, parsed);

    trace->captured_bytes = cursor.captured_bytes;
    for (trace->count = 0;; trace->count++) {
        trace->steps[trace->count] =
            (struct step){(uint32_t)(cursor.at - cursor.frame), (uint8_t)layer, cursor.tunnel};
        if (layer == LAYER_END || trace->count == PARSE_LAYERS_MAX)
            break;
        layer = decoders[layer](&cursor, parsed);
    }
    if (layer != LAYER_END)
        trace->count = 0;
}

/* Switches that call their mirror GRE may well send ERSPAN's first type. */
bool delivery_uses(enum mirror_delivery delivery, enum tunnel_kind tunnel)
{
    static const uint8_t tunnels[DELIVERY_COUNT] = {
        [DELIVERY_ERSPAN] = TUNNEL_ERSPAN,
        [DELIVERY_VXLAN] = TUNNEL_VXLAN,
        [DELIVERY_GRE] = TUNNEL_GRE,
        [DELIVERY_TZSP] = TUNNEL_TZSP,
    };

    return tunnel == tunnels[delivery] || (delivery == DELIVERY_GRE && tunnel == TUNNEL_ERSPAN);
}

bool parse_mirrored(struct parser *parser, uint32_t link_type, const struct packet *packet,
                    struct packet *mirrored)
{
    struct cursor cursor;
    struct parsed parsed;
    enum layer layer = begin(&cursor, parser, link_type, packet, &parsed);

    for (unsigned depth = 0; layer != LAYER_END && depth < PARSE_LAYERS_MAX; depth++) {
        if (layer == LAYER_ETHERNET && delivery_uses(parser->delivery, cursor.tunnel)) {
            *mirrored = (struct packet){cursor.at, packet->time_ns, cursor.captured_bytes,
                                        MAX_OF(cursor.wire_bytes, cursor.unsliced_bytes)};
            return cursor.wire_bytes > 0;
        }

        /* TZSP's port is the sender's choice, and its header is enough to know it by. */
        const bool may_be_tzsp = layer == LAYER_UDP && parser->delivery == DELIVERY_TZSP &&
                                 cursor.captured_bytes >= UDP_BYTES;

        layer = decoders[layer](&cursor, &parsed);
        layer = may_be_tzsp ? LAYER_TZSP : layer;
    }
    return false;
}

uint32_t parse_stated_bytes(struct parser *parser, uint32_t link_type, const struct packet *frame)
{
    struct cursor cursor;
    struct parsed parsed;
    enum layer layer = begin(&cursor, parser, link_type, frame, &parsed);

    for (unsigned depth = 0; layer != LAYER_END && !parsed.ip_header && depth < PARSE_LAYERS_MAX;
         depth++)
        layer = decoders[layer](&cursor, &parsed);
    return parsed.stated_bytes;
}

_Static_assert((int)LAYER_COUNT <= PARSE_LAYER_KINDS_MAX, "a set of layers fits 64 bits");

/* A layer counts once it has led to another: a port alone does not make a tunnel. */
uint64_t parse_list_layers(struct parser *parser, uint32_t link_type, const struct packet *frame)
{
    struct cursor cursor;
    struct parsed parsed;
    enum layer layer = begin(&cursor, parser, link_type, frame, &parsed);
    uint64_t layers = 0;

    for (unsigned depth = 0; layer != LAYER_END && depth < PARSE_LAYERS_MAX; depth++) {
        const enum layer next = decoders[layer](&cursor, &parsed);
        const bool is_guess = layers & UINT64_C(1) << LAYER_UDP && layer < LAYER_TCP &&
                              next == LAYER_END && !parsed.encrypted;

        layers |= (uint64_t)!is_guess << layer;
        layer = next;
    }
    return layers;
}

const char *parse_layer_name(unsigned layer)
{
    static const char *const names[PARSE_LAYER_KINDS_MAX] = {
        [LAYER_ETHERNET] = "Ethernet",
        [LAYER_VLAN] = "VLAN",
        [LAYER_VN_TAG] = "VN-Tag",
        [LAYER_FABRIC_TAG] = "fabric tag",
        [LAYER_FABRICPATH] = "FabricPath",
        [LAYER_TIMESTAMP] = "timestamp header",
        [LAYER_BACKBONE] = "802.1ah",
        [LAYER_MACSEC] = "MACsec",
        [LAYER_LLC] = "LLC",
        [LAYER_MPLS] = "MPLS",
        [LAYER_PPPOE] = "PPPoE",
        [LAYER_PPP] = "PPP",
        [LAYER_CISCO_HDLC] = "Cisco HDLC",
        [LAYER_IPV4] = "IPv4",
        [LAYER_IPV6] = "IPv6",
        [LAYER_GRE] = "GRE",
        [LAYER_GRE_METADATA] = "Cisco metadata",
        [LAYER_ERSPAN] = "ERSPAN",
        [LAYER_ETHERIP] = "EtherIP",
        [LAYER_VXLAN] = "VXLAN",
        [LAYER_GENEVE] = "Geneve",
        [LAYER_GTP] = "GTP-U",
        [LAYER_L2TP] = "L2TP",
        [LAYER_L2TP_SESSION] = "L2TPv3",
        [LAYER_TZSP] = "TZSP",
        [LAYER_IPSEC_UDP] = "IPsec in UDP",
        [LAYER_WIREGUARD] = "WireGuard",
        [LAYER_TCP] = "TCP",
        [LAYER_UDP] = "UDP",
        [LAYER_SCTP] = "SCTP",
        [LAYER_ICMP] = "ICMP",
        [LAYER_ICMPV6] = "ICMPv6",
    };

    return names[layer];
}
