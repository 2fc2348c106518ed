/* For the tests and the fuzzer that hold the templates against the general parser. */
#pragma once

#include "probe/parse/templates.h"

static inline bool parsed_are_equal(const struct parsed *a, const struct parsed *b)
{
    return a->verdict == b->verdict && !memcmp(a->addr, b->addr, sizeof a->addr) &&
           a->port[0] == b->port[0] && a->port[1] == b->port[1] && a->proto == b->proto &&
           a->tcp_flags == b->tcp_flags && a->greeting == b->greeting &&
           a->encrypted == b->encrypted && a->ip_bytes == b->ip_bytes &&
           a->stated_bytes == b->stated_bytes && a->vlan == b->vlan && a->tunnel == b->tunnel &&
           a->tunnel_id == b->tunnel_id && !memcmp(a->outer, b->outer, sizeof a->outer) &&
           a->ip_header == b->ip_header && a->payload == b->payload &&
           a->payload_bytes == b->payload_bytes &&
           a->payload_captured_bytes == b->payload_captured_bytes &&
           a->later_fragment == b->later_fragment;
}

enum fast_reading { FAST_DECLINED, FAST_RIGHT, FAST_WRONG };

static inline enum fast_reading read_both_ways(struct templates *templates, uint32_t link_type,
                                               const struct packet *packet)
{
    struct grouped_burst grouped;
    struct parsed fast, general;

    templates_match(templates, link_type, packet, 1, &grouped);
    if (!grouped.group_count || !stack_lengths_fit(grouped.groups->stack, packet))
        return FAST_DECLINED;
    stack_read(grouped.groups->stack, packet, &fast);
    parse_packet(templates->parser, link_type, packet, &general);
    return parsed_are_equal(&fast, &general) ? FAST_RIGHT : FAST_WRONG;
}
