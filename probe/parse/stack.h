/*
 * Where the fields are in all frames that have one stack of headers, such as Ethernet, two MPLS
 * labels, IPv4 and TCP. Reading a frame by its stack takes no decision that depends on the frame.
 * templates.h says which frames have it.
 */
#pragma once

#include "common/memory.h"
#include "probe/parse/hints.h"
#include "probe/parse/wire.h"

/* All places are offsets into the frame as it arrived. */
struct stack_ip {
    size_t at;
    uint16_t destination_at; /* of IPv6, which may have it in a routing header */
    bool is_ipv6;
};

struct stack {
    uint16_t bytes;       /* of all the headers */
    uint16_t mirrored_at; /* the frame in a remote mirror's packet, else 0 */
    uint32_t padding_max; /* after `ip`: 0 where only an exact length shows that it is IP */
    bool has_outer;       /* a tunnel's IP header, or a remote mirror's */
    struct stack_ip outer, ip;

    uint16_t payload_at;
    uint8_t proto;  /* TCP, UDP or ESP */
    uint8_t tunnel; /* enum tunnel_kind */

    uint16_t vlan_at; /* or 0 */
    uint16_t tunnel_id_at, tunnel_id_shift;
    uint32_t tunnel_id_mask; /* 0 if the tunnel has none */
};

/* A loop is inlined once for each form, so that it takes none of these decisions for a frame. */
enum stack_form { FORM_IPV4, FORM_IPV6, FORM_IPV4_IN_IPV4, FORM_OTHER_TUNNEL };

ALWAYS_INLINE enum stack_form stack_form(const struct stack *stack)
{
    if (!stack->has_outer)
        return stack->ip.is_ipv6 ? FORM_IPV6 : FORM_IPV4;
    return stack->ip.is_ipv6 || stack->outer.is_ipv6 ? FORM_OTHER_TUNNEL : FORM_IPV4_IN_IPV4;
}

/* The same stack, of which the compiler knows all that its form says. */
ALWAYS_INLINE struct stack stack_in_form(const struct stack *stack, enum stack_form form)
{
    struct stack known = *stack;

    known.has_outer = form == FORM_IPV4_IN_IPV4 || form == FORM_OTHER_TUNNEL;
    if (form != FORM_OTHER_TUNNEL) {
        known.ip.is_ipv6 = form == FORM_IPV6;
        known.outer.is_ipv6 = false;
    }
    return known;
}

/* Where the packet ends, by its own header. */
ALWAYS_INLINE uint32_t stack_ip_end(const struct stack_ip *ip, const uint8_t *frame)
{
    return ip->is_ipv6 ? (uint32_t)ip->at + IPV6_BYTES + load_be16(frame + ip->at + 4)
                       : (uint32_t)ip->at + load_be16(frame + ip->at + 2);
}

ALWAYS_INLINE struct addr stack_ip_addr(const struct stack_ip *ip, const uint8_t *frame,
                                        unsigned end)
{
    const uint8_t *at = frame + ip->at + (end ? 16 : 12);

    if (ip->is_ipv6) {
        at = end ? frame + ip->destination_at : frame + ip->at + 8;
        return (struct addr){.words = {load64(at), load64(at + 8)}};
    }
    return (struct addr){.words = {0, htole64((uint64_t)le32toh(load32(at)) << 32 | 0xffff0000)}};
}

/* Whether each packet holds its headers and lies within the one before. If not, parse the frame. */
ALWAYS_INLINE bool stack_lengths_fit(const struct stack *stack, const struct packet *packet)
{
    if (packet->captured_bytes < stack->bytes)
        return false;

    const uint32_t end = stack_ip_end(&stack->ip, packet->data);
    const uint32_t limit =
        stack->has_outer ? stack_ip_end(&stack->outer, packet->data) : packet->wire_bytes;

    return end >= stack->bytes && limit <= packet->wire_bytes && limit - end <= stack->padding_max;
}

ALWAYS_INLINE uint16_t stack_vlan(const struct stack *stack, const uint8_t *frame)
{
    return stack->vlan_at ? load_be16(frame + stack->vlan_at) & VLAN_ID_MASK : VLAN_NONE;
}

ALWAYS_INLINE uint32_t stack_tunnel_id(const struct stack *stack, const uint8_t *frame)
{
    return load_be32(frame + stack->tunnel_id_at) >> stack->tunnel_id_shift & stack->tunnel_id_mask;
}

/* What parse_packet() gives for a frame whose lengths fit. Fields that go unused cost nothing. */
ALWAYS_INLINE void stack_read(const struct stack *stack, const struct packet *packet,
                              struct parsed *parsed)
{
    const uint8_t *frame = packet->data;
    const uint32_t end = stack_ip_end(&stack->ip, frame);
    const size_t payload_at = stack->ip.is_ipv6 ? stack->payload_at : stack->ip.at + IPV4_BYTES;
    const uint32_t ports = stack->proto == IPPROTO_ESP ? 0 : load_be32(frame + payload_at);
    const uint8_t tcp_flags = stack->proto == IPPROTO_TCP ? frame[payload_at + TCP_FLAGS_AT] : 0;

    *parsed = (struct parsed){
        .verdict = VERDICT_FLOW,
        .addr = {stack_ip_addr(&stack->ip, frame, 0), stack_ip_addr(&stack->ip, frame, 1)},
        .port = {(uint16_t)(ports >> 16), (uint16_t)ports},
        .proto = stack->proto,
        .tcp_flags = tcp_flags,
        .greeting = tcp_greeting(tcp_flags),
        .encrypted = stack->proto == IPPROTO_ESP,
        .ip_bytes = end - (uint32_t)stack->ip.at,
        .stated_bytes = end,
        .vlan = stack_vlan(stack, frame),
        .ip_header = frame + stack->ip.at,
        .payload = frame + payload_at,
        .payload_bytes = end - (uint32_t)payload_at,
        .payload_captured_bytes = MIN_OF(end, packet->captured_bytes) - (uint32_t)payload_at,
    };
    if (stack->has_outer) {
        parsed->stated_bytes = stack_ip_end(&stack->outer, frame);
        parsed->tunnel = stack->tunnel;
        parsed->tunnel_id = stack_tunnel_id(stack, frame);
        parsed->outer[0] = stack_ip_addr(&stack->outer, frame, 0);
        parsed->outer[1] = stack_ip_addr(&stack->outer, frame, 1);
    }
}
