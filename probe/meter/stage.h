/* The meter's first stage: from frames to all that the flow table needs of them. */
#pragma once

#include "probe/meter/flow_table.h"
#include "probe/parse/templates.h"

struct item {
    _Alignas(32) struct key key;
    uint32_t hash;
    uint32_t wire_bytes;
    uint32_t overhead_bytes; /* outside the IP packet */
    uint8_t tcp_flags, greeting, sender;
};

/* By the packets' places in the burst. */
struct stage {
    struct item items[BURST_MAX];
    struct key_tail tails[BURST_MAX];
    uint32_t lines[BURST_MAX]; /* where each flow most likely is */
    uint32_t times_ms[BURST_MAX];
    uint8_t directions[BURST_MAX];
    packet_set narrow, wide; /* those that have an item */
};

/* These make items and prefetch their buckets. A group's odd packets are left without. */
void stage_groups(struct stage *stage, const struct flow_table *table,
                  const struct grouped_burst *burst, packet_set wanted);
void stage_parsed(struct stage *stage, const struct flow_table *table, size_t index,
                  uint32_t wire_bytes, const struct parsed *parsed);

/* For stage_groups(): TCP or UDP where all is IPv4, eight at a time. Returns those it has done. */
packet_set stage_lanes(struct stage *stage, const struct flow_table *table,
                       const struct packet *packets, struct stack_group group);
