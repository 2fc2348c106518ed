/*
 * Each link's load over time, split among the largest groups. One scan keeps a cell for every
 * group, link, direction and step, because which groups are the largest is known only at its end.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/query/load_history.h"

enum {
    SERIES_POINTS_MAX = 1500,
    SERIES_TOP_MAX = 100,
    SERIES_CELLS_MAX = 2000000,
};

/* What series_make returns besides 0 and -1. */
enum { SERIES_WRONG_QUERY = -2, SERIES_TOO_LARGE = -3 };

/* The traffic with one combination of the query's values. */
struct series_group {
    struct volume volume; /* counted as in a report */
    double billed_bps;    /* its part in the five minutes that each link is billed for */
    uint32_t band;
    bool blank; /* every value is null */
};

struct series_cell {
    struct series_cell_key {
        struct load_key load;
        uint32_t group; /* an index, or SERIES_NOBODY */
        uint32_t point;
    } key;
    uint64_t bytes, counted_bytes;
};

/* Traffic that has neither an owner nor a value in any of the query's dimensions. */
#define SERIES_NOBODY UINT32_MAX

struct series_options {
    struct span counted;  /* of the whole steps, no time outside this counts */
    int64_t step_min_ns;  /* for a step that is chosen */
    bool divides_minutes; /* where `counted` cuts one, as its batches are gone or costly */
};

struct series {
    const struct query *query;
    const struct catalog *catalog;
    struct span range;   /* whole steps */
    struct span counted; /* the part of that which was asked for */
    bool divides_minutes;
    struct span covered;
    int64_t step_ns; /* by the calendar: what every step is a multiple of */
    size_t point_count;
    int64_t *starts_ns; /* by the calendar: of each step, and then the range's end */

    struct loads loads;          /* of all traffic, whatever the conditions */
    struct load_history history; /* the same at the probes' interval, for episodes */
    bool has_history;
    struct map groups, cells;
    struct volume nobody, by_reason[REASON_COUNT];
    bool has_billed;
    double nobody_billed_bps, rest_billed_bps, total_billed_bps;

    /* Once made: the top groups, largest first. Each is a band; the rest and nobody's follow. */
    uint32_t *ranked;
    size_t row_count, rest_rows;
    struct volume rest;
};

/*
 * The query's range must be the time to show; it is widened to whole steps. Without a step in the
 * query, one is chosen. Release it even if this fails.
 */
int series_make(struct series *series, const struct traffic *traffic, const struct query *query,
                const struct series_options *options, struct error *err);
void series_release(struct series *series);

/* A group's values, one after another. */
static inline const void *series_values(const struct series *series, uint32_t group)
{
    return map_item(&series->groups, group);
}

static inline struct series_group *series_group(const struct series *series, uint32_t group)
{
    return (struct series_group *)((char *)map_item(&series->groups, group) +
                                   series->groups.key_size);
}

static inline struct span series_step(const struct series *series, size_t point)
{
    if (series->starts_ns)
        return (struct span){series->starts_ns[point], series->starts_ns[point + 1]};

    const int64_t start_ns = series->range.start_ns + (int64_t)point * series->step_ns;

    return (struct span){start_ns, start_ns + series->step_ns};
}

/* The step that holds a time of the range. */
size_t series_point(const struct series *series, int64_t time_ns);

json_t *series_json(const struct series *series);
