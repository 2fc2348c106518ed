/* What exports have said of one link and interval since its last batch. */
#pragma once

#include "common/map.h"
#include "probe/meter/config_version.h"
#include "proto/batch.h"

/* A record, scaled, and placed on a link. Pairs are source, then destination. */
struct link_traffic {
    const struct addr *addr; /* a pair; NULL for traffic that is in no flow */
    uint16_t port[2];
    uint16_t vlan; /* or VLAN_NONE */
    uint8_t proto, tcp_flags;
    uint8_t direction; /* enum direction */
    bool encrypted;
    const struct flow_path *tunnel; /* NULL, or its kind, id and ends */

    uint8_t tally_kind; /* in no flow: enum tally_kind */
    name_id label;

    bool may_be_copy; /* the router may report the same packets from another port too */
    bool unscaled;    /* sampled at a rate that is unknown */
    uint32_t one_in;
    struct volume volume;
    int64_t start_ns, end_ns, arrived_ns;
};

/* A flow's tuple and path: all that comes before its sides. */
struct row_key {
    uint64_t words[offsetof(struct flow, side) / sizeof(uint64_t)];
};

struct interval_rows {
    int64_t start_ns;
    int64_t first_arrival_ns, last_arrival_ns; /* 0 without traffic */
    int64_t due_ns;
    unsigned age; /* when it was opened, in intervals, up to a limit */
    uint32_t sample_max;
    struct export_loss loss;

    /* For each flow, a bit for each side that may be a copy; and by direction, whether those are.
     */
    uint8_t *copies;
    size_t copies_capacity;
    bool drops[DIRECTION_COUNT];

    struct map flows, tunnels, tallies;
    struct counter_record *counters;
    size_t counter_count, counter_capacity;

    /* Rows enter `flows` in bursts, so that their cache misses overlap. */
    size_t staged_count;
    struct staged_row {
        struct row_key key;
        struct flow_side side;
        unsigned sender;
        bool may_be_copy;
    } staged[MAP_BURST];

    struct map paths;
    struct tally *tally_rows;
};

struct interval_rows *interval_rows_new(int64_t start_ns);
void interval_rows_free(struct interval_rows *rows);

/* Empties it for another interval, and keeps its memory. */
void interval_rows_reuse(struct interval_rows *rows, int64_t start_ns);

/* `part` is what of the traffic falls in this interval. */
void interval_rows_add(struct interval_rows *rows, const struct link_traffic *traffic,
                       const struct flow_side *part);

static inline size_t interval_rows_count(const struct interval_rows *rows)
{
    return rows->flows.count + rows->staged_count + rows->tallies.count + rows->counter_count;
}

/* Call it once, after the last addition. Sets the header's totals. */
struct batch_rows interval_rows_finish(struct interval_rows *rows,
                                       const struct config_version *version,
                                       struct batch_header *header);
