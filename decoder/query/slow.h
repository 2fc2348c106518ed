/*
 * What limited TCP transfers. The senders' own account says what they waited for. The links'
 * episodes then divide the wait for the network between a full link and the rest of the path.
 */
#pragma once

#include "decoder/facts/rollup.h"
#include "decoder/query/why.h"

enum limit {
    LIMIT_LINK,
    LIMIT_PATH,
    LIMIT_RECEIVER,
    LIMIT_SEND_BUFFER,
    LIMIT_APPLICATION,
    LIMIT_UNKNOWN,
    LIMIT_COUNT,
};

/* One limit's part of a row. */
struct limited {
    uint64_t wait_us;

    /* When it mattered, and how the senders fared then. */
    struct span span;
    struct tcp_sums tcp;
};

struct slow_row {
    struct share values; /* of the dimensions */
    uint64_t bytes;
    struct tcp_sums tcp;
    struct span_set active;
    bool is_shared; /* it has a part of connections that carry several users */
    struct limited limits[LIMIT_COUNT];
    enum limit limit;
    const struct episode *episode; /* that held it longest; NULL if none matters */

    /* The way of its largest share */
    struct load_key way;
    uint64_t way_bytes;
};

struct slow {
    struct catalog *catalog;
    const struct query *query;
    size_t groups_max; /* 0: no limit. With more, slow_make fails. */
    bool too_many_groups;

    struct query all_links; /* the question that `why` answers */
    struct why why;
    struct span covered;

    /* Those that something held back come first, the longest wait first; then the largest. */
    struct slow_row *rows;
    size_t row_count, row_capacity;
};

/* A row without a grouping of the user's is a user, program, job and pair of sites. */
void slow_default_dimensions(struct query *query);

/* It must be released even if this fails. */
int slow_make(struct slow *slow, const struct traffic *traffic, const struct query *query,
              double threshold, size_t groups_max, struct error *err);
void slow_release(struct slow *slow);

const char *limit_name(enum limit limit);

/* From 0 to 1. */
double slow_row_part(const struct slow_row *row, enum limit limit);

/* Whether the limit had enough of the row's time to be told of. */
bool slow_row_mentions(const struct slow_row *row, enum limit limit);

/* While it was sending. */
double slow_row_bps(const struct slow_row *row);

/* Plain sentences, as an array of strings. Without a zone their times are in UTC. */
json_t *slow_sentences(const struct slow *slow, const struct slow_row *row,
                       const struct time_zone *zone);
json_t *slow_json(const struct slow *slow);
