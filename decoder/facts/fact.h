/*
 * All that an answer may read. A share is one owner's part of a flow. A link reading sums up one
 * link and probe interval, in few enough rows to keep for months. Source health says how far both
 * can be trusted.
 */
#pragma once

#include "decoder/facts/share.h"
#include "proto/batch.h"

enum fact_kind {
    FACT_SHARE,

    /* Link readings */
    FACT_LOAD,    /* all the shares of a direction, and what is unreadable in it */
    FACT_TALLY,   /* a part of the ledger */
    FACT_MOVER,   /* an owner's traffic, or the part of it at one host or peer */
    FACT_SUSPECT, /* an address behind bytes that have no owner, or are billed to a server */

    /* Source health */
    FACT_HEALTH,    /* what a source's batches say of themselves */
    FACT_HANDSHAKE, /* a connection's start, by which to compare a host's clock with the probe's */

    FACT_KIND_COUNT,
};

/* Stores keep these by name, not by value. */
enum ledger_part {
    PART_ATTRIBUTED,
    PART_UNATTRIBUTED,
    PART_LOCAL,
    PART_NON_IP,
    PART_MALFORMED,
    PART_DUPLICATE,
    PART_COUNT,
    PART_SEEN = PART_COUNT, /* the exact total, of which the parts are estimates under sampling */
    PART_DROPPED,           /* frames that the probe lost */
    PART_COPIED, /* an estimate of the mirror's copies that were counted in other parts */
};

enum mover_role {
    MOVER_WHOLE,
    MOVER_HOST,
    MOVER_PEER,
};

/* Each kind uses the columns that columns.c gives it. The rest are null. */
struct fact {
    struct share share;

    uint32_t part; /* enum ledger_part */
    name_id label; /* what non-IP or malformed frames are */
    uint32_t role; /* enum mover_role */
    struct addr address;

    uint32_t source_kind; /* enum source_kind */
    name_id point;
    uint64_t batches, dropped_frames, lost_events, lost_batches, sample_max;

    int64_t opened_ns;       /* when the probe saw the handshake */
    int64_t clock_offset_ns; /* of `host`, where a record of the connection was found */
};

static inline struct fact fact_of_interval(name_id link, int64_t time_ns)
{
    return (struct fact){.share = share_of_interval(link, time_ns), .address = ADDR_UNKNOWN};
}

/* Where facts go. */
struct fact_sink {
    void (*take)(void *context, enum fact_kind kind, const struct fact *fact);
    void *context;
};

static inline void fact_sink_put(struct fact_sink sink, enum fact_kind kind,
                                 const struct fact *fact)
{
    sink.take(sink.context, kind, fact);
}
