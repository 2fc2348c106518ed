/*
 * A switch's running totals, turned into bytes between one reading and the next. A step that cannot
 * be trusted is left out, never guessed: answers then compare less time, and show no spike.
 */
#pragma once

#include "decoder/facts/scan.h"

/* Indexed by DIRECTION_IN and DIRECTION_OUT. */
struct counter_step {
    struct span span;
    uint64_t octets[DIRECTION_COUNT];
    uint64_t discards[DIRECTION_COUNT];
    bool has_discards;
};

struct counter_steps {
    struct counter_step *items; /* in order of time */
    size_t count;
    bool has_readings;
};

enum { FCS_BYTES = 4 };

/* The link's steps that overlap `range`. Warns of those left out. Free `items`. */
struct counter_steps counter_steps_find(const struct catalog *catalog, name_id link,
                                        struct span range);
struct counter_steps counter_steps_find_quietly(const struct catalog *catalog, name_id link,
                                                struct span range);

/* The configured speed, else the one that the switch gave last, else 0. */
uint64_t link_speed_bps(const struct catalog *catalog, name_id link);

/* What the link's counters add to each frame's bytes. */
unsigned link_counted_fcs_bytes(const struct catalog *catalog, name_id link);

/* What each frame takes of the line beyond its bytes. */
unsigned link_line_overhead_bytes(const struct catalog *catalog, name_id link);

/* "ny-wan", or words for the link that has no name. */
const char *link_label(const struct names *names, name_id link);
