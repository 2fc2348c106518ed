/*
 * What the SQLite store's files share. A row's `time` is its period's start in Unix seconds. Text
 * is an id in `names`, with 0 for null; an unknown number or address is NULL.
 */
#pragma once

#include "decoder/archive/database.h"
#include "decoder/store/store.h"

struct sqlite_store {
    struct store base;
    struct database *db;
};

#define SQLITE_SHAPES ((SHAPE(SHAPE_COUNT) - 1) & ~SHAPE(SHAPE_FLOWS))

static inline struct database *database_of(const struct store *store)
{
    return ((const struct sqlite_store *)store)->db;
}

/* The periods that start within the span, as the `time` columns hold them. */
static inline struct span in_seconds(struct span span)
{
    return (struct span){time_ceil(span.start_ns, NS_PER_SECOND) / NS_PER_SECOND,
                         time_ceil(span.end_ns, NS_PER_SECOND) / NS_PER_SECOND};
}

/* schema.c: a writer upgrades the file, and a reader takes an older one as it is. */
struct database *sqlite_open(const char *path, bool writes, struct error *err);

/* rows.c */
int sqlite_read_rows(struct store *store, const struct row_request *request, struct error *err);
void sqlite_write_rows(struct database *db, enum unit unit, enum shape shape,
                       const struct rollup *rows, const struct names *names, struct map *name_ids);
void sqlite_delete_rows(struct database *db, enum unit unit, struct span span);

/* The ids of the texts that one transaction has used. */
struct map sqlite_name_ids(void);

/* notes.c */
int sqlite_read_notes(struct store *store, enum note_kind kind, struct span span,
                      const struct commit_list *commits, struct names *names, struct notes *notes,
                      struct error *err);
void sqlite_write_notes(struct database *db, const struct notes *notes, const struct names *names);
void sqlite_delete_notes(struct database *db, struct span span);
