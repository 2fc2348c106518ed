/* Ports and roles. A header that the snap length cut is no fault: it gives what it still has. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "probe/parse/decode.h"

enum { PORTS_BYTES = 4 };

/* Unlike a fault in what a tunnel carries, this one is in the flow's own packet. */
static enum layer reject_transport(struct parsed *parsed, enum reason reason)
{
    parsed->verdict = VERDICT_MALFORMED;
    parsed->reason = reason;
    return LAYER_END;
}

static void read_ports(const struct cursor *cursor, struct parsed *parsed)
{
    if (cursor->captured_bytes >= PORTS_BYTES) {
        parsed->port[0] = load_be16(cursor->at);
        parsed->port[1] = load_be16(cursor->at + 2);
    }
}

enum layer decode_tcp(struct cursor *cursor, struct parsed *parsed)
{
    /* A first fragment may end after the ports. */
    if (cursor->wire_bytes < PORTS_BYTES)
        return reject_transport(parsed, REASON_SHORT_TCP);
    read_ports(cursor, parsed);
    if (cursor->captured_bytes > TCP_FLAGS_AT) {
        parsed->tcp_flags = cursor->at[TCP_FLAGS_AT];
        parsed->greeting = tcp_greeting(parsed->tcp_flags);
    }
    return LAYER_END;
}

/* Behind NAT, these answer from their port to any other. */
static bool goes_by_either_port(enum layer layer)
{
    return layer == LAYER_IPSEC_UDP || layer == LAYER_WIREGUARD || layer == LAYER_L2TP ||
           layer == LAYER_GTP;
}

enum layer decode_udp(struct cursor *cursor, struct parsed *parsed)
{
    if (cursor->wire_bytes < UDP_BYTES)
        return reject_transport(parsed, REASON_SHORT_UDP);
    read_ports(cursor, parsed);
    if (!cursor_take(cursor, UDP_BYTES))
        return LAYER_END;

    const enum layer from = cursor->parser->udp_layers[parsed->port[0]];
    const enum layer to = cursor->parser->udp_layers[parsed->port[1]];

    /* The port that NAT gave a tunnel's other end may happen to be WireGuard's. */
    if (to != LAYER_END && (to != LAYER_WIREGUARD || !goes_by_either_port(from)))
        return to;
    if (goes_by_either_port(from))
        return from;
    parsed->encrypted = !addr_is_multicast(&parsed->addr[1]) && looks_like_wireguard(cursor);
    return LAYER_END;
}

static enum layer read_greeting(const struct cursor *cursor, struct parsed *parsed,
                                uint32_t type_at, uint8_t request_type, uint8_t reply_type)
{
    if (cursor->captured_bytes > type_at && cursor->at[type_at] == request_type)
        parsed->greeting = GREETING_REQUEST;
    else if (cursor->captured_bytes > type_at && cursor->at[type_at] == reply_type)
        parsed->greeting = GREETING_ANSWER;
    return LAYER_END;
}

enum layer decode_sctp(struct cursor *cursor, struct parsed *parsed)
{
    enum { FIRST_CHUNK_AT = 12, CHUNK_INIT = 1, CHUNK_INIT_ACK = 2 };

    if (cursor->wire_bytes < PORTS_BYTES)
        return reject_transport(parsed, REASON_SHORT_SCTP);
    read_ports(cursor, parsed);
    return read_greeting(cursor, parsed, FIRST_CHUNK_AT, CHUNK_INIT, CHUNK_INIT_ACK);
}

enum layer decode_icmp(struct cursor *cursor, struct parsed *parsed)
{
    return read_greeting(cursor, parsed, 0, ICMP_ECHO, ICMP_ECHOREPLY);
}

enum layer decode_icmpv6(struct cursor *cursor, struct parsed *parsed)
{
    return read_greeting(cursor, parsed, 0, ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY);
}
