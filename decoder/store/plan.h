/*
 * Which rows answer a scan, in either store: for each stretch of time, those of the longest period
 * that is fresh and fine enough, in the shape with the fewest rows. It looks at commits alone.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/store/tiers.h"

/* What is asked of the rows. */
struct plan_need {
    enum fact_kind kind;
    column_set columns; /* beside time */
    bool by_time;       /* times must be right to `step_ns` */
    int64_t step_ns;
    const struct span_set *edges; /* may be NULL */
    int64_t longest_ns;           /* of the periods to use */
};

struct plan_step {
    const struct commit *commit;
    enum shape shape;
};

/* Steps of one unit are in order of time. */
struct plan {
    struct plan_step *steps;
    size_t count, capacity;
    uint64_t rows;
};

struct plan_need plan_need_of_scan(const struct scan *scan, enum fact_kind kind);

/* Adds steps, and leaves in `wanted` the time that they do not answer. */
void plan_add(struct plan *plan, const struct commit_list *commits, const struct plan_need *need,
              struct span_set *wanted);

/* The same with whole hours, however fine the need is. */
void plan_add_hours(struct plan *plan, const struct commit_list *commits,
                    const struct plan_need *need, struct span_set *wanted);

/* Removes the steps of less than an hour that lie in `hours`. */
void plan_remove_minutes(struct plan *plan, const struct span_set *hours);

void plan_release(struct plan *plan);

/* Whether minutes with traffic came after others had expired, too late for the hour's sums. */
bool commit_lacks_minutes(const struct commit_list *commits, const struct commit *hour);
