/*
 * What a store keeps. A tier is a table of one shape of rows, for periods of one length. Minutes
 * are written by the join, and longer periods are summed from them. A period's rows count only
 * through its commit, which says which version of them is current and what it was summed from.
 */
#pragma once

#include "decoder/facts/columns.h"

/* Stores keep these by value. */
enum unit { UNIT_MINUTE, UNIT_HOUR, UNIT_DAY, UNIT_FIVE_MINUTES, UNIT_COUNT };

/* A bit for each shape. */
typedef unsigned shape_set;

#define SHAPE(shape) (1U << (shape))

int64_t unit_ns(enum unit unit);

/* Those that have a tier. A store may lack flows. */
shape_set unit_shapes(enum unit unit);

/* With time only if the rows are of intervals. */
column_set tier_columns(enum unit unit, enum shape shape);

enum { TIER_NAME_SIZE = 48 };

/* "owner_minute", "hour", "flow": the stem of its table's name. */
const char *tier_name(enum unit unit, enum shape shape, char name[TIER_NAME_SIZE]);

/* "owner": the stem of the column of commits that counts its rows. */
const char *shape_name(enum shape shape);

/* A stored time is in nanoseconds, so its column is `time_ns`. */
static inline const char *column_stored_name(const struct column *column)
{
    return column->type == COLUMN_TIME ? "time_ns" : column->name;
}

/* Stores keep these by value. A minute's notes outlast its rows. */
enum commit_state { COMMIT_WHOLE, COMMIT_NOTES_ONLY, COMMIT_GONE };

/* A row of either store's `commits`. Every member is of 64 bits. */
struct commit {
    int64_t unit, period; /* Unix seconds */
    int64_t version;      /* when it was written, in nanoseconds, or just after the one before */
    int64_t revision;     /* the same, or when its state last changed */
    int64_t state;
    uint64_t source; /* of a longer period: the sum of the versions of the minutes in it */
    uint64_t shapes; /* that were written: not all, in an unfinished minute or an older release's */
    uint64_t rows[SHAPE_COUNT];
};

enum { COMMIT_NUMBERS = sizeof(struct commit) / sizeof(int64_t) };

/* By unit, and then by period. */
struct commit_list {
    struct commit *items;
    size_t count;
};

static inline struct span commit_span(const struct commit *commit)
{
    const int64_t start_ns = commit->period * NS_PER_SECOND;

    return (struct span){start_ns, start_ns + unit_ns((enum unit)commit->unit)};
}

/* "flow_count, detail_count, ...": the columns of `rows`. Free it. */
char *commit_count_columns(void);

/* Whether a commit that was read from a store is one that the rest of the code can take. */
bool commit_is_sound(const struct commit *commit);
bool commit_has_rows(const struct commit *commit);

/* Those of the unit that start within `span`, as a part of the list. */
struct commit_list commits_within(const struct commit_list *list, enum unit unit, struct span span);

/* What a longer period's `source` must be, for it to stand for those minutes. */
uint64_t commits_source(struct commit_list minutes);

/* Whether any has lost its rows but is still part of its hour. */
bool commits_have_expired(struct commit_list minutes);

/* Now, or later than all of them if a clock was ahead. */
int64_t commits_next_revision(const struct commit_list *list);
