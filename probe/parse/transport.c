/* Ports and roles. A header that the snap length cut is no fault: it gives what it still has. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "probe/parse/decode.h"

enum { PORTS_BYTES = 4 };

enum layer layer_of_protocol(uint8_t proto)
{
    switch (proto) {
    case IPPROTO_TCP:
        return LAYER_TCP;
    case IPPROTO_UDP:
        return LAYER_UDP;
    case IPPROTO_ICMP:
        return LAYER_ICMP;
    case IPPROTO_ICMPV6:
        return LAYER_ICMPV6;
    default:
        return LAYER_END;
    }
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
        return reject_malformed(parsed, REASON_SHORT_TCP);
    read_ports(cursor, parsed);
    if (cursor->captured_bytes > TCP_FLAGS_AT) {
        parsed->tcp_flags = cursor->at[TCP_FLAGS_AT];
        parsed->greeting = tcp_greeting(parsed->tcp_flags);
    }
    return LAYER_END;
}

enum layer decode_udp(struct cursor *cursor, struct parsed *parsed)
{
    if (cursor->wire_bytes < UDP_BYTES)
        return reject_malformed(parsed, REASON_SHORT_UDP);
    read_ports(cursor, parsed);
    return LAYER_END;
}

static enum layer read_echo(const struct cursor *cursor, struct parsed *parsed,
                            uint8_t request_type, uint8_t reply_type)
{
    if (cursor->captured_bytes && cursor->at[0] == request_type)
        parsed->greeting = GREETING_REQUEST;
    else if (cursor->captured_bytes && cursor->at[0] == reply_type)
        parsed->greeting = GREETING_ANSWER;
    return LAYER_END;
}

enum layer decode_icmp(struct cursor *cursor, struct parsed *parsed)
{
    return read_echo(cursor, parsed, ICMP_ECHO, ICMP_ECHOREPLY);
}

enum layer decode_icmpv6(struct cursor *cursor, struct parsed *parsed)
{
    return read_echo(cursor, parsed, ICMP6_ECHO_REQUEST, ICMP6_ECHO_REPLY);
}
