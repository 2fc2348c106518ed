/*
 * The rows of a batch, as programs hold them. wanprobe.proto says how they become columns.
 * Text is held as ids into a table of names that the caller owns. Enum values are stored.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/addr.h"
#include "common/memory.h"
#include "common/names.h"
#include "common/sites.h"

/* An amount of traffic. Under sampling these are estimates, already scaled. */
struct volume {
    uint64_t bytes; /* whole frames, without FCS */
    uint64_t ip_bytes;
    uint64_t packets;
    double variance; /* of `bytes`; 0 if exact */
};

static inline void volume_add(struct volume *sum, const struct volume *part)
{
    sum->bytes += part->bytes;
    sum->ip_bytes += part->ip_bytes;
    sum->packets += part->packets;
    sum->variance += part->variance;
}

static inline bool volume_is_empty(const struct volume *volume)
{
    return !volume->bytes && !volume->ip_bytes && !volume->packets;
}

enum tunnel_kind {
    TUNNEL_NONE,
    TUNNEL_IP_IN_IP,
    TUNNEL_GRE,
    TUNNEL_ERSPAN,
    TUNNEL_VXLAN,
    TUNNEL_GENEVE,
    TUNNEL_MPLS_UDP, /* from here on, only in version 2 of the format */
    TUNNEL_GTP,
    TUNNEL_L2TP,
    TUNNEL_TZSP,
    TUNNEL_KIND_COUNT,
};

extern const char *const tunnel_names[TUNNEL_KIND_COUNT];

enum { VLAN_NONE = 0xffff };

/* How flows crossed the link. Many flows share one path. Pairs are indexed like a flow's ends. */
struct flow_path {
    struct addr outer[2]; /* the tunnel's ends */
    uint32_t tunnel_id;
    name_id site[2];      /* by the probe's configuration */
    uint16_t vlan;        /* the outermost, or VLAN_NONE */
    uint8_t tunnel;       /* enum tunnel_kind */
    uint8_t direction[2]; /* of what each end sent, where the router's MAC gave it; else NONE */
};

/* What one end of a flow sent. With no packets, the rest is zero too. */
struct flow_side {
    struct volume volume;
    uint32_t first_ms, last_ms; /* after the batch's interval_start_ns, rounded down */
    uint8_t tcp_flags;
};

static inline void flow_side_add(struct flow_side *sum, const struct flow_side *part)
{
    sum->first_ms = sum->volume.packets ? MIN_OF(sum->first_ms, part->first_ms) : part->first_ms;
    sum->last_ms = MAX_OF(sum->last_ms, part->last_ms);
    sum->tcp_flags |= part->tcp_flags;
    volume_add(&sum->volume, &part->volume);
}

/* The evidence that end 0 is the client, in this interval or remembered from an earlier one. */
enum flow_opening {
    OPENING_UNSEEN,    /* the order of the ends means nothing */
    OPENING_DATAGRAM,  /* it sent the first datagram that the probe saw */
    OPENING_HANDSHAKE, /* it sent a SYN, an SCTP INIT or an echo request, or received the answer */
};

/* Both directions of one 5-tuple on one path during one interval. */
struct flow {
    struct addr addr[2];
    uint16_t port[2];
    uint32_t path; /* an index into the batch's paths */
    uint8_t proto;
    uint8_t opening; /* enum flow_opening */
    bool encrypted;  /* ESP, bare or in UDP, or WireGuard */
    struct flow_side side[2];
};

/* The end that is a routed multicast group, or -1. */
static inline int flow_group_end(const struct flow *flow)
{
    return addr_is_routed_group(&flow->addr[1]) ? 1 : addr_is_routed_group(&flow->addr[0]) ? 0 : -1;
}

enum socket_role { ROLE_UNKNOWN, ROLE_CLIENT, ROLE_SERVER };

enum socket_flag {
    SOCKET_HAS_SENT = 1 << 0,
    SOCKET_HAS_RECEIVED = 1 << 1,
    SOCKET_HAS_UID = 1 << 2,
    SOCKET_NFS = 1 << 3,        /* the owner is the user of RPCs on a kernel NFS connection */
    SOCKET_HAS_HEALTH = 1 << 4, /* `tcp` and `retransmitted` are known */
};

/* A TCP sender's round trip, and what it waited for. All 0 if it had nothing to send. */
struct tcp_times {
    uint32_t rtt_us, min_rtt_us; /* the mean over the times below, and the least; 0: unknown */
    uint32_t network_ms;         /* the congestion window, pacing or the repair of a loss */
    uint32_t window_ms;          /* the peer's window, wide open and still too small */
    uint32_t reader_ms;          /* the peer's window, narrowed by data that was not read */
    uint32_t send_buffer_ms;     /* room in its own buffer */
    uint32_t application_ms;     /* more to send */
};

static inline uint64_t tcp_times_total_ms(const struct tcp_times *tcp)
{
    return (uint64_t)tcp->network_ms + tcp->window_ms + tcp->reader_ms + tcp->send_buffer_ms +
           tcp->application_ms;
}

/* The less of two values, of which 0 is unknown. */
#define LEAST_KNOWN(a, b) ((a) && (!(b) || (a) < (b)) ? (a) : (b))

/* One owner's use of one 5-tuple on one host. `local` is the address that the WAN sees. */
struct socket_record {
    struct addr local, remote;
    int64_t start_ns, end_ns; /* batches keep whole milliseconds, rounded outwards */
    uint64_t sent, received;  /* payload bytes */
    uint64_t retransmitted;   /* payload bytes sent again, which `sent` leaves out */
    name_id host, user, program, script, job;
    name_id parent, pod_namespace, pod;
    uint32_t uid;
    uint32_t pid; /* 0: unknown */
    struct tcp_times tcp;
    uint16_t local_port, remote_port;
    uint8_t proto;
    uint8_t role;  /* enum socket_role */
    uint8_t flags; /* enum socket_flag */
};

/* All of its members, which have no padding between them: copies are equal in these bytes. */
#define SOCKET_RECORD_CONTENT_SIZE (offsetof(struct socket_record, flags) + 1)

/* Payload that a service moved between two sites for one of its users. */
struct usage_record {
    uint64_t id; /* equal for copies of one record */
    int64_t start_ns, end_ns;
    uint64_t bytes;
    name_id service, src_site, dst_site, user, dataset; /* a site's name, or an address in it */
};

enum counter_flag {
    COUNTER_HAS_DISCARDS = 1 << 0,
    COUNTER_RESET = 1 << 1, /* the switch restarted its counters since the reading before */
};

/* One reading of a switch port's running totals. `out` is towards the WAN. */
struct counter_record {
    int64_t time_ns;
    uint64_t in_octets, out_octets;
    uint64_t in_discards, out_discards;
    uint64_t speed_bps; /* 0: unknown */
    name_id link;
    uint8_t flags; /* enum counter_flag */
};

/* What a text record says that a socket's or counter's row has no room for. */
struct record_detail {
    uint64_t id;
    uint32_t start_after_ns, end_before_ns; /* a socket's times, against whole milliseconds */
    bool has_id;
};

enum tally_kind { TALLY_LOCAL, TALLY_NON_IP, TALLY_MALFORMED, TALLY_DUPLICATE, TALLY_OVERFLOW };

/* Frames that are in no flow. A probe's flows and tallies together hold every frame it counted. */
struct tally {
    struct volume volume;
    name_id label;              /* the EtherType's name, or why the frames are malformed */
    name_id src_site, dst_site; /* of overflow */
    uint8_t kind;               /* enum tally_kind */
    uint8_t direction;          /* where the router's MAC gave it; else NONE */
};
