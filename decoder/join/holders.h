/* Who held each end of a flow, and how much of its payload each of them moved. */
#pragma once

#include "decoder/join/socket_index.h"

/* An owner as answers tell them apart: the processes of one job and program are one. */
struct holder {
    const struct socket_record *record; /* the one of theirs with the most payload */
    struct span span;                   /* of all their records */
    double moved[2];                    /* payload this interval, by the flow's end that sent it */
    bool weighed[2];                    /* every record of theirs says how much */
};

struct holders {
    struct holder *items;
    size_t count, capacity;
    enum socket_role role; /* unknown if the records disagree */
    bool clash;            /* two hosts claim the address at the same time */

    const struct socket_record **matches;
    size_t match_count, match_capacity;
    int64_t distance_ns;
};

struct flow_match {
    const struct flow *flow;
    uint32_t hash;        /* tuple_hash of the flow */
    struct span active;   /* of both directions */
    struct span interval; /* that the flow record is of */
    int64_t reach_ns;     /* how far off its times may be */

    /* For multicast */
    int group_end; /* else -1 */
    name_id link_site;
    enum direction direction;
};

/* Fills both ends: from the records that overlap the flow, or else the nearest within reach. */
void holders_find(struct holders ends[2], const struct socket_index *index,
                  const struct flow_match *match);
void holders_release(struct holders *holders);

/*
 * The direction whose payload splits the bytes that end `sender` sent: that one, or if it is bare
 * acknowledgements the other. Sets `total` to that payload. -1 if neither has weights.
 */
int holders_weigh(const struct holders *holders, int sender, double *total);
