/* What the join makes: one owner's part of one direction of one flow, during one interval. */
#pragma once

#include "decoder/facts/tcp_sums.h"
#include "decoder/input/spans.h"
#include "proto/batch.h"

/* Why the user pays. Stores keep these by name, not by value. */
enum basis {
    BASIS_NONE,
    BASIS_CLIENT,
    BASIS_SERVER,
    BASIS_NFS,
    BASIS_SERVICE,
    BASIS_HIDDEN,
    BASIS_COUNT
};

/* Why nobody does. */
enum reason {
    REASON_NONE,
    REASON_NO_AGENT,
    REASON_AGENT_GAP,
    REASON_NO_SOCKET,
    REASON_AMBIGUOUS,
    REASON_ENCRYPTED,
    REASON_NO_PORTS,
    REASON_OVERFLOW,
    REASON_PENDING,
    REASON_COUNT,
    REASON_UNREADABLE = REASON_COUNT, /* of no share: of tallies that count as load */
};

/* Overflow has bytes but no tuple. */
#define NUMBER_UNKNOWN UINT32_MAX
#define ADDR_UNKNOWN ((struct addr){.words = {UINT64_MAX, UINT64_MAX}})

/* NULL for ADDR_UNKNOWN. */
static inline const char *share_addr_format(const struct addr *addr, char text[ADDR_TEXT_SIZE])
{
    return addr_equal(addr, &ADDR_UNKNOWN) ? NULL : addr_format(addr, text);
}

/* Each dimension is an address, a time or 32 bits, so that one table can describe them all. */
struct share {
    struct volume volume;
    uint64_t busiest_process; /* see process_rank() */
    int64_t time_ns;          /* the start of the interval */
    struct span active;       /* from the first packet to just after the last */
    struct addr src, dst;
    uint32_t proto, sport, dport, port, vlan;
    name_id link, bundle, src_site, dst_site;
    uint32_t direction;   /* enum direction */
    uint32_t measured_by; /* enum measured_by */

    uint32_t basis;  /* enum basis */
    uint32_t reason; /* enum reason */
    name_id user, team, program, script, job, host, service, dataset;
    name_id peer_user, peer_program, peer_host;
    name_id parent, pod_namespace, pod;

    uint32_t
        summed_seconds; /* of a store's row: how much time it is a sum over; 0 for an interval */
    uint8_t tcp_flags;
    bool returning;  /* with a service: acknowledgements and requests for data that goes the other
                        way */
    bool src_is_own; /* the source is the end that pays, or that the reason is about */
    bool counted;    /* this link is where the traffic is counted once */

    struct tcp_sums tcp; /* only for a scan that wants it */
};

/*
 * A pid in the low half, under the KiB of its flow. The largest of these names the process with the
 * largest flow, so merged rows keep a pid without needing a row for each.
 */
static inline uint64_t process_rank(uint32_t pid, uint64_t bytes)
{
    return pid ? MIN_OF(bytes >> 10, (uint64_t)INT32_MAX) << 32 | pid : 0;
}

static inline uint32_t process_rank_pid(uint64_t rank)
{
    return (uint32_t)rank;
}

/* One with no flow and no owner. */
static inline struct share share_of_interval(name_id link, int64_t time_ns)
{
    return (struct share){
        .time_ns = time_ns,
        .src = ADDR_UNKNOWN,
        .dst = ADDR_UNKNOWN,
        .proto = NUMBER_UNKNOWN,
        .sport = NUMBER_UNKNOWN,
        .dport = NUMBER_UNKNOWN,
        .port = NUMBER_UNKNOWN,
        .vlan = NUMBER_UNKNOWN,
        .link = link,
    };
}

static inline struct span flow_side_span(const struct flow_side *side, int64_t interval_start_ns)
{
    if (!side->volume.packets)
        return (struct span){0};
    return (struct span){interval_start_ns + side->first_ms * NS_PER_MS,
                         interval_start_ns + (side->last_ms + INT64_C(1)) * NS_PER_MS};
}

/* Makes it all that end `sender` of the flow sent. */
static inline void share_set_flow(struct share *share, const struct flow *flow,
                                  const struct flow_path *path, int sender)
{
    share->volume = flow->side[sender].volume;
    share->active = flow_side_span(&flow->side[sender], share->time_ns);
    share->src = flow->addr[sender];
    share->dst = flow->addr[!sender];
    share->proto = flow->proto;
    share->sport = flow->port[sender];
    share->dport = flow->port[!sender];
    share->vlan = path->vlan == VLAN_NONE ? NUMBER_UNKNOWN : path->vlan;
    share->tcp_flags = flow->side[sender].tcp_flags;
}

enum { BARE_PACKET_BYTES = 128 };

/* Whether its packets are so small that they are likely to be acknowledgements alone. */
static inline bool volume_is_bare(const struct volume *volume)
{
    return volume->ip_bytes <= volume->packets * BARE_PACKET_BYTES;
}

/* Cuts a volume into parts of whole bytes that keep the sum. */
struct splitter {
    struct volume whole, given;
    double fraction_given;
};

static inline uint64_t splitter_cut(uint64_t whole, uint64_t given, double fraction)
{
    const double up_to = (double)whole * fraction + 0.5;

    return (fraction >= 1 || up_to >= (double)whole ? whole : (uint64_t)up_to) - given;
}

/*
 * The next part, which brings what was given to `fraction` of the whole; the last is at 1.
 * Parts of one flow err together, so a part carries its fraction of the variance, not the square:
 * that way sums of parts never understate their error.
 */
static inline struct volume splitter_next(struct splitter *splitter, double fraction)
{
    const struct volume *whole = &splitter->whole, *given = &splitter->given;
    const struct volume part = {
        .bytes = splitter_cut(whole->bytes, given->bytes, fraction),
        .ip_bytes = splitter_cut(whole->ip_bytes, given->ip_bytes, fraction),
        .packets = splitter_cut(whole->packets, given->packets, fraction),
        .variance = whole->variance * (fraction - splitter->fraction_given),
    };

    volume_add(&splitter->given, &part);
    splitter->fraction_given = fraction;
    return part;
}

/* Makes `part` the next part of `whole`, as splitter_next does. False if that has nothing. */
static inline bool splitter_next_share(struct splitter *splitter, const struct share *whole,
                                       double fraction, struct share *part)
{
    *part = *whole;
    part->tcp = tcp_sums_part(&whole->tcp, splitter->fraction_given, fraction);
    part->volume = splitter_next(splitter, fraction);
    return !volume_is_empty(&part->volume) || tcp_total_us(&part->tcp);
}

/* Shares on their way to whoever asked for them, a few at a time. */
struct share_stream {
    void (*deliver)(void *context, const struct share *shares, size_t count);
    void *context;
    size_t count;
    struct share shares[64];
};

static inline void share_stream_flush(struct share_stream *stream)
{
    if (stream->count)
        stream->deliver(stream->context, stream->shares, stream->count);
    stream->count = 0;
}

/* Adds a copy, which the caller may change until its next call. */
static inline struct share *share_stream_add(struct share_stream *stream, const struct share *share)
{
    if (stream->count == COUNT_OF(stream->shares))
        share_stream_flush(stream);
    stream->shares[stream->count] = *share;
    return &stream->shares[stream->count++];
}

/* Removes the share that was just added. */
static inline struct share share_stream_take_back(struct share_stream *stream)
{
    return stream->shares[--stream->count];
}
