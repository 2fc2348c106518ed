/*
 * What the ClickHouse store's files share. ClickHouse has no transactions, so rows are never
 * changed: each write of a period has a new version, and a row in `commits`, written last, makes it
 * the one that is read. Whatever a failed write left is never read, and is swept up.
 */
#pragma once

#include <inttypes.h>

#include "decoder/store/clickhouse/client.h"
#include "decoder/store/store.h"

struct clickhouse_store {
    struct store base;
    struct client client;
    bool writes;
    uint64_t schema_version; /* 0 until the server has been asked */
    struct buffer *flows;    /* for each server, those not sent yet */
};

/* Committed rows to read: their versions, as a request takes them. */
struct selection {
    struct buffer versions;
    struct span span;
};

/* For printf: the periods that start within a span. */
#define PERIODS_SQL "period >= %" PRId64 " AND period < %" PRId64
#define PERIODS_OF(span)                                       \
    time_ceil((span).start_ns, NS_PER_SECOND) / NS_PER_SECOND, \
        time_ceil((span).end_ns, NS_PER_SECOND) / NS_PER_SECOND

/* The same, and only the request's versions. */
#define WANTED_SQL PERIODS_SQL " AND (period, version) IN wanted"

/* What follows a table's name for one server's own part of it. */
static inline const char *local_suffix(const struct client *client)
{
    return *client->url->cluster ? "_local" : "";
}

static inline void selection_add(struct selection *selection, const struct commit *commit)
{
    buffer_put_number(&selection->versions, (uint64_t)commit->period);
    buffer_put_number(&selection->versions, (uint64_t)commit->version);
    selection->span = span_hull(selection->span, commit_span(commit));
}

/* schema.c */

/* Checks the schema's version, and for a writer adds what is missing. NULL if that fails. */
struct client *clickhouse_connect(struct store *base, struct error *err);

/* Every tier has a time, which comes right after `period` and `version`, and then these. */
static inline column_set columns_after_time(column_set set)
{
    return set & ~SHARE_COLUMN(time_ns);
}

/* commits.c */
int clickhouse_read_commits(struct store *store, struct span span, struct commit_list *list,
                            struct error *err);
int clickhouse_read_revised(struct store *store, int64_t since_ns, struct span_set *hours,
                            struct error *err);
int clickhouse_write_commits(struct client *client, const struct commit_list *list,
                             struct error *err);
int clickhouse_sweep(struct store *store, struct span revised, struct error *err);

/* read.c */
int clickhouse_read_rows(struct store *base, const struct row_request *asked, struct error *err);

/* How many of the commits' rows of that shape readers find; -1 if that cannot be asked. */
int64_t clickhouse_count_rows(struct client *client, enum unit unit, enum shape shape,
                              const struct selection *selection, struct error *err);

/* write.c */
int clickhouse_write_flows(struct store *base, int64_t version, const struct share *shares,
                           size_t count, const struct names *names, struct error *err);
int clickhouse_write(struct store *base, const struct store_write *write, struct error *err);

/* notes.c */
int clickhouse_read_notes(struct store *store, enum note_kind kind, struct span span,
                          const struct commit_list *commits, struct names *names,
                          struct notes *notes, struct error *err);
int clickhouse_write_notes(struct client *client, const struct store_write *write,
                           struct error *err);
