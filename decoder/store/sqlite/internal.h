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

/* The others have views. */
static inline bool shape_is_packed(enum shape shape)
{
    return shape != SHAPE_DETAILS && shape != SHAPE_OWNERS;
}

/* The last of the request's periods that follow one another from `first`. */
static inline size_t row_request_run_end(const struct row_request *request, size_t first)
{
    const struct commit *const *commits = request->commits;

    while (first + 1 < request->commit_count &&
           commit_span(commits[first + 1]).start_ns == commit_span(commits[first]).end_ns)
        first++;
    return first;
}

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

/* texts.c: both remember what they have looked up, so release their maps. */
struct text_writer {
    struct database *db;
    const struct names *names;
    struct map ids;
};

struct text_reader {
    struct database *db;
    struct names *names;
    struct map values;
};

struct text_writer text_writer_make(struct database *db, const struct names *names);
int64_t text_writer_id(struct text_writer *writer, const struct column *column, const void *value);
struct text_reader text_reader_make(struct database *db, struct names *names);
uint32_t text_reader_value(struct text_reader *reader, const struct column *column, int64_t id);

enum { ANY_USER = -1, NO_SUCH_USER = -2 };

/* The id of the one user whose rows can pass the request's filter, or one of those. */
int64_t sqlite_only_user(struct database *db, const struct row_request *request);

/* statements.c: an insert's parameters are `time`, `second` and the tier's columns. */
sqlite3_stmt *sqlite_prepare_insert(struct database *db, enum unit unit, enum shape shape,
                                    const char *second);
char *sqlite_make_select(const struct row_request *request, const char *first, column_set then,
                         const char *where);
void sqlite_delete_rows(struct database *db, enum unit unit, struct span span);

/* rows.c */
int sqlite_read_rows(struct database *db, const struct row_request *asked, struct error *err);
void sqlite_write_rows(enum unit unit, enum shape shape, const struct rollup *rows,
                       struct text_writer *texts);

/* packed.c */
int sqlite_read_packed(struct database *db, const struct row_request *request, struct error *err);
void sqlite_write_packed(enum unit unit, enum shape shape, const struct rollup *rows,
                         struct text_writer *texts);

/* notes.c */
int sqlite_read_notes(struct store *store, enum note_kind kind, struct span span,
                      const struct commit_list *commits, struct names *names, struct notes *notes,
                      struct error *err);
void sqlite_write_notes(struct database *db, const struct notes *notes, const struct names *names);
void sqlite_delete_notes(struct database *db, struct span span);
