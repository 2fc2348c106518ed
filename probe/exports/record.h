/* What the decoders of sFlow, NetFlow and IPFIX make of a datagram, in one form for all. */
#pragma once

#include "common/addr.h"
#include "common/burst.h"
#include "proto/export_loss.h"

struct datagram {
    const uint8_t *data;
    size_t size;
    struct addr source;
    uint16_t source_port;
    int64_t arrived_ns;
};

enum { IFINDEX_UNKNOWN = 0 };

/* A flow record, or a sampled packet. Pairs are source and destination, or way in and way out. */
struct export_record {
    int64_t start_ns, end_ns, arrived_ns; /* all by the receiver's clock */
    uint32_t ifindex[2];
    bool at_egress; /* the router counted it as it left, not as it entered */

    double rate;  /* the N of "1 in N"; 0 where the export states none */
    bool sampled; /* known to be, with or without a rate */

    /* A sampled packet has its first bytes. Without `wire_bytes`, its IP header gives the length.
     */
    struct packet frame;
    uint32_t link_type;

    /* Anything else has these, before scaling. */
    uint64_t ip_bytes, packets;
    uint64_t link_bytes; /* with link headers; only in place of ip_bytes */
    struct addr addr[2];
    uint16_t port[2];
    uint16_t vlan[2]; /* 0: none */
    uint8_t proto, tcp_flags;
    bool has_addresses;
};

/* A port's running totals. */
struct port_counters {
    int64_t time_ns;
    uint64_t in_octets, out_octets;
    uint64_t speed_bps; /* 0: unknown */
    uint32_t in_discards, out_discards;
    uint32_t ifindex;
    bool has_discards;
};

/* Something that should have arrived between those times. */
struct lost_exports {
    enum export_loss_kind kind;
    uint64_t count;
    int64_t since_ns, until_ns;
};

/* Where one router's exports go. */
struct export_sink {
    void (*record)(void *context, const struct export_record *record);
    void (*counters)(void *context, const struct port_counters *counters);
    void (*lost)(void *context, const struct lost_exports *lost);
    void *context;
};
