/*
 * What the ClickHouse store's files share. ClickHouse has no transactions, so rows are never
 * changed: each write of a minute or an hour has a new version, and a row in `commits`, written
 * last, makes it the one that is read. Whatever a failed write left is never read, and is swept up.
 */
#pragma once

#include <inttypes.h>

#include "decoder/store/clickhouse/clickhouse_store.h"
#include "decoder/store/clickhouse/client.h"

/* How much of a share a row keeps. */
enum level { LEVEL_FLOWS, LEVEL_DETAILS, LEVEL_OWNERS, LEVEL_COUNT };

/* The length of a period. Hours have no flows. */
enum unit { UNIT_MINUTE, UNIT_HOUR, UNIT_COUNT };

static inline int64_t unit_ns(enum unit unit)
{
    return unit == UNIT_HOUR ? NS_PER_HOUR : NS_PER_MINUTE;
}

/* A minute's facts outlast its rows. */
enum commit_state { COMMIT_WHOLE, COMMIT_FACTS_ONLY, COMMIT_GONE };

/* A row of `commits`, in the order of its columns. */
struct commit {
    int64_t unit, period; /* Unix seconds */
    int64_t version;      /* when it was written, in nanoseconds, or just after the one before */
    int64_t revision;     /* the same, or when its state last changed */
    int64_t state;
    uint64_t source; /* of an hour: the sum of the versions of the minutes that it was made from */
    uint64_t rows[LEVEL_COUNT];
};

struct commit_list {
    struct commit *items;
    size_t count;
};

static inline struct span commit_span(const struct commit *commit)
{
    const int64_t start_ns = commit->period * NS_PER_SECOND;

    return (struct span){start_ns, start_ns + unit_ns((enum unit)commit->unit)};
}

/* Committed rows to read: their versions, as a request takes them, and how many they must be. */
struct selection {
    struct buffer versions;
    struct span span;
    uint64_t rows;
};

struct clickhouse_store {
    struct store base;
    struct client client;
    bool writes, ready;
    bool overwrites;       /* even minutes that have a link which their replacement lacks */
    int64_t swept_upto_ns; /* upkeep has seen the revisions up to this */
    int64_t next_sweep_ns;
};

/* For printf: the periods that start within a span. */
#define PERIODS_SQL "period >= %" PRId64 " AND period < %" PRId64
#define PERIODS_OF(span)                                       \
    time_ceil((span).start_ns, NS_PER_SECOND) / NS_PER_SECOND, \
        time_ceil((span).end_ns, NS_PER_SECOND) / NS_PER_SECOND

/* The same, and only the request's versions. */
#define WANTED_SQL PERIODS_SQL " AND (period, version) IN wanted"

/* schema.c */
extern const char *const clickhouse_tables[UNIT_COUNT][LEVEL_COUNT];

/* Without time. Their columns are in the order of `dimensions`. */
dimension_set level_dimensions(enum level level);

/* Adds ", user, team". */
void sql_add_columns(struct buffer *sql, dimension_set set);

/* What follows a table's name for one server's own part of it. */
static inline const char *local_suffix(const struct client *client)
{
    return *client->url->cluster ? "_local" : "";
}

/* Once: checks the schema's version, and for a writer creates what is missing. */
int clickhouse_prepare(struct clickhouse_store *store, struct error *err);

/* commits.c */

/* The current ones whose periods start within `span`, in order. Free `items`, whatever it gives. */
int commits_read(struct client *client, enum unit unit, struct span span, struct commit_list *list,
                 struct error *err);

/* The same for those whose revision lies within `span`. */
int commits_read_revised(struct client *client, enum unit unit, struct span span,
                         struct commit_list *list, struct error *err);
int commits_write(struct client *client, const struct commit *commits, size_t count,
                  struct error *err);

/* Now, or later than all of them if a clock was ahead. */
int64_t commits_next_revision(const struct commit_list *list);

/* The minutes within `span` that have one. */
int commits_add_written(struct client *client, struct span span, struct span_set *written,
                        struct error *err);

/* Sets `rows` of consecutive periods of one version, as readers will find them. */
int commits_count_rows(struct client *client, struct commit *commits, size_t count,
                       struct error *err);

void selection_add(struct selection *selection, const struct commit *commit, enum level level);

/* Fails unless the table has just as many of those rows as were committed. */
int selection_verify(struct client *client, const char *table, const struct selection *selection,
                     struct error *err);

/* write.c */
int clickhouse_replace(struct clickhouse_store *store, struct catalog *catalog, struct span period,
                       uint64_t *flow_rows, struct error *err);

/* facts.c */
void clickhouse_encode_facts(struct buffer *rows, const struct catalog *catalog, struct span period,
                             struct turn turn, int64_t version);
int clickhouse_read_facts(struct client *client, const struct scan *scan,
                          const struct commit_list *minutes, struct catalog *catalog,
                          struct error *err);

/* scan.c */
int clickhouse_scan(struct client *client, const struct scan *scan, struct catalog *catalog,
                    uint64_t rows_max, struct error *err);

/* upkeep.c */
int clickhouse_upkeep(struct clickhouse_store *store, const struct store_upkeep *upkeep,
                      struct error *err);

/* For a writer that is about to leave: sums the hours of `span`, and removes what it replaced. */
int clickhouse_tidy(struct client *client, struct span span, struct error *err);
