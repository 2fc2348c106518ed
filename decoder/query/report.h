/* Shares summed by a query's dimensions. */
#pragma once

#include "common/map.h"
#include "decoder/facts/scan.h"
#include "decoder/query/answer.h"

struct report {
    const struct query *query;
    const struct names *names;
    struct span covered; /* what rates are over; the source of the shares sets it */
    int64_t step_ns;     /* the query's, or the source's interval if that is longer */

    size_t groups_max; /* 0: no limit. The caller may set it; with more, report_make fails. */
    bool too_many_groups;

    struct volume total;
    struct volume by_reason[REASON_COUNT]; /* REASON_NONE is what has an owner */

    /* Once finished: the top rows in the order to show them, and the sum of the others. */
    const void **rows;
    size_t row_count;
    struct volume rest;
    size_t rest_rows;

    struct map groups; /* each is the dimensions' values, then a struct volume */
    size_t value_offsets[DIMENSION_COUNT];
};

void report_init(struct report *report, const struct query *query, const struct names *names);
void report_release(struct report *report);

/* Keeps the largest rows, and orders them by size, or by time where that is a dimension. */
int report_make(struct report *report, const struct traffic *traffic, struct error *err);

static inline const void *report_value(const struct report *report, const void *row, size_t column)
{
    return (const char *)row + report->value_offsets[column];
}

static inline const struct volume *report_volume(const struct report *report, const void *row)
{
    return (const struct volume *)((const char *)row + report->groups.key_size);
}

/* The seconds that a row's bytes took: its step if it has a time, else all that is covered. */
double report_seconds(const struct report *report, const void *row);

/* Streams the answer, so that a million rows need no tree. */
void report_write_json(const struct report *report, const struct warnings *warnings, FILE *out);
