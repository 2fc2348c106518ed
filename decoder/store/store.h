/*
 * Where facts are kept: SQLite or ClickHouse. Each only moves rows, notes and commits. Planning,
 * writing and upkeep are the same for both. A store is for one thread; each opens its own.
 */
#pragma once

#include "decoder/facts/notes.h"
#include "decoder/facts/rollup.h"
#include "decoder/store/tiers.h"
#include "decoder/store/turn.h"

enum { STORE_REFUSED = -2 }; /* beside -1: a scan would cost too much, or a write lose data */

struct row_request {
    enum unit unit;
    enum shape shape;
    const struct commit *const *commits; /* in order of time */
    size_t commit_count;
    column_set columns;
    struct span range; /* of the rows' times */
    int64_t step_ns;   /* rows within one may be merged; TIME_MAX: all may */
    bool counted_only;
    const struct query *filter; /* rows that fail it may be left out; may be NULL */
    uint64_t rows_max;          /* 0: no limit */
    struct cancellation cancellation;
    struct names *names;
    void (*row)(void *context, struct fact *fact);
    void *context;
};

/*
 * A new version of periods of one unit, or without rows a later state of any periods. Readers see
 * all of it or none.
 */
struct store_write {
    struct commit_list commits;
    const struct rollup *rows; /* by shape, in order of time; those that the commits name count */
    const struct notes *notes; /* of minutes; else NULL */
    const struct names *names;
};

/* A row with nothing in it yet, of the request's tier. */
static inline struct fact row_request_blank(const struct row_request *request)
{
    struct fact fact = fact_of_interval(NAME_NONE, 0);

    if (!(tier_columns(request->unit, request->shape) & interval_columns()))
        fact.share.summed_seconds = (uint32_t)(unit_ns(request->unit) / NS_PER_SECOND);
    return fact;
}

struct store;

struct store_ops {
    shape_set shapes;
    bool merges_rows; /* so the number that a scan must read says little of its cost */
    bool is_shared;   /* it lies outside the data folder, and others may write to it */

    /* The current ones whose periods start within `span`. Free `items`, whatever this gives. */
    int (*read_commits)(struct store *store, struct span span, struct commit_list *list,
                        struct error *err);

    /* Adds the hours that have a commit of that revision or a later one. */
    int (*read_revised)(struct store *store, int64_t since_ns, struct span_set *hours,
                        struct error *err);

    int (*read_rows)(struct store *store, const struct row_request *request, struct error *err);

    /* Adds those of that kind that touch `span`, with like warnings as one. */
    int (*read_notes)(struct store *store, enum note_kind kind, struct span span,
                      const struct commit_list *commits, struct names *names, struct notes *notes,
                      struct error *err);

    /* Flows are too many to hold until their commit. With no shares, sends what it has gathered. */
    int (*write_flows)(struct store *store, int64_t version, const struct share *shares,
                       size_t count, const struct names *names, struct error *err);
    int (*write)(struct store *store, const struct store_write *write, struct error *err);

    /* Removes rows that commits revised within `revised` have replaced. May be NULL. */
    int (*sweep)(struct store *store, struct span revised, struct error *err);
    void (*close)(struct store *store);
};

struct store {
    const struct store_ops *ops;
    struct turn turn; /* of its writer */

    /* What upkeep knows between its calls */
    struct span_set unchecked; /* days */
    struct map hour_ages;
    int64_t seen_until_ns, swept_until_ns;
    int64_t next_review_ns, next_sweep_ns; /* monotonic */
};

/* The one that the configuration names. */
struct store *store_open(const char *data_folder, const struct config *config, bool writes,
                         struct error *err);

/* If not, all the batches must be joined into it. */
bool store_exists(const char *data_folder, const struct config *config);

/* Accepts NULL. */
void store_close(struct store *store);

/* Takes from `minutes` those that have a commit with all of `shapes`, or that have expired. */
int store_remove_written(struct store *store, shape_set shapes, struct span_set *minutes,
                         struct error *err);
