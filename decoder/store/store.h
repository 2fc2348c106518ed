/*
 * Where attributed traffic is kept. The unit of writing is a period of whole minutes, which
 * replaces whatever the store had for them. So a retry or a re-attribution never counts twice.
 */
#pragma once

#include "decoder/query/traffic.h"
#include "decoder/store/turn.h"

enum { STORE_REFUSED = -2 }; /* beside -1: a scan would cost too much, or a write lose data */

struct store_upkeep {
    const struct config *config;    /* how long to keep what, counted from when it was written */
    const struct span_set *pending; /* will be written again soon */
    const struct span_set *held;    /* may be written again: there still are batches */
    int64_t now_ns;                 /* to count ages from: the wall clock may step at any moment */
};

struct store {
    const struct store_ops *ops;
    struct turn turn; /* of its writer; only a store that can be shared heeds it */
};

struct store_ops {
    /*
     * Joins `period` from the catalog and writes it: its shares, counted and not, and what
     * `facts.h` takes from the catalog afterwards. Readers see all of it or none.
     */
    int (*replace)(struct store *store, struct catalog *catalog, struct span period,
                   struct error *err);

    /* Builds coarser tiers, and lets old rows go. Does a bounded amount of work. */
    int (*upkeep)(struct store *store, const struct store_upkeep *upkeep, struct error *err);

    /* What a scan's range must be a multiple of for the store to answer it; 0 if it cannot. */
    int64_t (*grain_ns)(const struct store *store, const struct scan *scan);

    /*
     * Gives the shares, and adds the range's facts to the catalog: coverage and warnings, and
     * counters if the scan tells times apart. `rows_max` of 0 is no limit.
     */
    int (*scan)(struct store *store, const struct scan *scan, struct catalog *catalog,
                uint64_t rows_max, struct error *err);

    void (*close)(struct store *store);

    /*
     * Adds the minutes of `range` that anyone has written. NULL unless the store lies outside the
     * data folder, where it can be shared, or lost by itself.
     */
    int (*add_written)(struct store *store, struct span range, struct span_set *written,
                       struct error *err);
};

/* The one that the configuration names. */
struct store *store_open(const char *data_folder, const struct config *config, bool writes,
                         struct error *err);

/* If not, all the batches must be joined into it. */
bool store_exists(const char *data_folder, const struct config *config);

/* Adds the minutes of `range` that such a store lacks. */
int store_add_unwritten(struct store *store, struct span range, struct span_set *unwritten,
                        struct error *err);

/* Accepts NULL. */
void store_close(struct store *store);
