#include "probe/parse/parse.h"

#include "common/memory.h"
#include "probe/parse/decode.h"

static decoder *const decoders[LAYER_COUNT] = {
    [LAYER_ETHERNET] = decode_ethernet, [LAYER_VLAN] = decode_vlan,     [LAYER_IPV4] = decode_ipv4,
    [LAYER_IPV6] = decode_ipv6,         [LAYER_TCP] = decode_tcp,       [LAYER_UDP] = decode_udp,
    [LAYER_ICMP] = decode_icmp,         [LAYER_ICMPV6] = decode_icmpv6,
};

void parse_packet(uint32_t link_type, const struct packet *packet, struct parsed *parsed)
{
    struct cursor cursor = {
        .at = packet->data,
        .captured_bytes = MIN_OF(packet->captured_bytes, packet->wire_bytes),
        .wire_bytes = packet->wire_bytes,
    };

    *parsed = (struct parsed){.verdict = VERDICT_FLOW, .vlan = VLAN_NONE};

    enum layer layer = layer_of_link_type(link_type, parsed);

    for (unsigned depth = 0; layer != LAYER_END; depth++)
        layer = depth < PARSE_LAYERS_MAX ? decoders[layer](&cursor, parsed)
                                         : reject_malformed(parsed, REASON_TOO_DEEP);
}
