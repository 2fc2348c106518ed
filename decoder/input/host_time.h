/*
 * When the hosts' own counts stand in for a link's witness: where the input has no probe's or
 * router's data at all, in a collector before its first, and with `host_counts` wherever the link
 * has none.
 */
#pragma once

#include "decoder/input/catalog.h"

/* What a store's coverage of that time is listed under, in place of a capture point. */
#define HOST_COUNTS_POINT "host-counts"

/* Where neither probes nor agents give an interval. */
#define HOST_SLOT_NS (10 * NS_PER_SECOND)

/* A count is spread evenly over its record's time, which says nothing of one longer than this. */
#define HOST_COUNT_MAX_NS (31 * NS_PER_DAY)

static inline bool socket_has_count(const struct socket_record *record)
{
    return record->flags & (SOCKET_HAS_SENT | SOCKET_HAS_RECEIVED) &&
           record->end_ns - record->start_ns <= HOST_COUNT_MAX_NS;
}

/* The time in which hosts may count at all. Feeds must have their coverage. */
struct span host_time_allowed(const struct catalog *catalog);

/* Sets each link's `by_hosts`, and completes the catalog's `host_slots`. Last of the settling. */
void host_time_settle(struct catalog *catalog);
