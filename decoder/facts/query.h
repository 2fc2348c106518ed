/* A question about traffic, the same for the command line, the API and every store. */
#pragma once

#include "common/config.h"
#include "decoder/facts/calendar.h"
#include "decoder/facts/columns.h"
#include "decoder/input/warnings.h"

enum { QUERY_TOP_DEFAULT = 20 };

enum scope {
    SCOPE_COUNTED_ONCE, /* only the shares that count */
    SCOPE_EACH_LINK,    /* all that crossed each link; `counted` means nothing */
    SCOPE_BOTH,         /* all that crossed each link, with `counted` set on those that count */
};

/* DIM=VALUE, DIM!=VALUE, DIM~PATTERN or DIM!~PATTERN. */
struct condition {
    const struct column *dimension;
    bool negated;
    bool is_glob;              /* `number` names the pattern, */
    const struct names *names; /* in this table, which also has the values */
    union {
        uint32_t number; /* or a name, or a word's value */
        struct prefix prefix;
        int64_t time_ns;
    };
};

/* For a dimension of names: whether that is the value, or fits the pattern. Null fits none. */
bool condition_names(const struct condition *condition, name_id name);

/* A condition that no store can judge by itself. All zero: none. */
struct share_test {
    bool (*passes)(const void *context, const struct share *share);
    const void *context;
    column_set columns; /* that it reads */
};

struct query {
    const struct column *by[DIMENSION_COUNT];
    size_t by_count;
    struct condition *where; /* those of one dimension lie together */
    size_t where_count;
    struct share_test test;
    struct span range; /* an interval counts if it starts in here */
    int64_t step_ns;   /* 0: the probes' interval */
    uint64_t top;      /* 0: every row */

    const struct time_zone *zone; /* borrowed; may be NULL */
    enum calendar_unit step_unit; /* if steps follow the zone's calendar; step_ns is then a day */
    enum calendar_unit period;    /* if the range was named as a week or month */
};

#define QUERY_DEFAULTS ((struct query){.range = ALL_TIME, .top = QUERY_TOP_DEFAULT})

/* Without any, `where` may be NULL, to which C lets nothing be added. */
#define FOR_EACH_CONDITION(it, query)                   \
    for (const struct condition *(it) = (query)->where; \
         (it) && (it) < (query)->where + (query)->where_count; (it)++)

/* "user,program". */
int query_add_dimensions(struct query *query, const char *list, struct error *err);

/* If there are none: user and program, after time where there is a step. */
void query_default_dimensions(struct query *query);

/* An empty value, or "null", stands for null; an address may be a prefix. */
int query_add_condition(struct query *query, const char *text, struct names *names,
                        struct error *err);

void query_insert_condition(struct query *query, struct condition condition);

/* A site, team or service that the configuration lacks matches nothing: likely a typing error. */
void query_warn_of_unknown_names(const struct query *query, const struct config *config,
                                 const struct names *names, struct warnings *warnings);
void query_release(struct query *query);

/* As local_time_parse takes it, "now", or that long ago: "-15m", "15m", "15m ago", "now-15m". */
int query_parse_time(const struct time_zone *zone, const char *text, int64_t *time_ns,
                     struct error *err);

/* A duration, or "day", "week" or "month". `field` is a struct query. */
int query_parse_step(const char *text, void *field, struct error *err);

/* Makes the range that week or month, unless it has been given in another way. */
int query_set_period(struct query *query, enum calendar_unit unit, const char *text,
                     struct error *err);

/* Whether the member of struct share at that offset is in `by`, or in `where`. */
bool query_groups_by(const struct query *query, size_t offset);
bool query_filters_by(const struct query *query, size_t offset);

/* A group's values are those of `by`, one after another. Putting them gives where they end. */
size_t query_values_size(const struct query *query);
void *query_put_values(const struct query *query, const struct share *share, void *values);
const void *query_value(const struct query *query, const void *values, size_t column);

/* A value of one of `by`, as column_format has it, but a time is in the query's zone. */
const char *query_format_value(const struct query *query, size_t column, const void *value,
                               const struct names *names, char text[VALUE_TEXT_SIZE]);

/* Those in `where`, and those in `by` too, where a bundle needs the link. */
column_set query_filter_columns(const struct query *query);
column_set query_dimensions(const struct query *query);

/* Naming the link asks for all that crossed each link. */
enum scope query_scope(const struct query *query);

/* For each dimension, one of its `=` conditions must hold, and every `!=`. */
bool query_matches(const struct query *query, const struct share *share);

/* By the conditions on one member of struct share alone. */
bool query_matches_on(const struct query *query, const struct share *share, size_t offset);
bool query_matches_link(const struct query *query, name_id link);

/* The condition, if just one user can pass; else NULL. Accepts NULL. */
const struct condition *query_only_user(const struct query *query);

static inline size_t query_rows_kept(const struct query *query, size_t rows)
{
    return query->top ? MIN_OF(query->top, rows) : rows;
}

/* The step that holds that time; with no step, the moment itself. */
static inline struct span query_step(const struct query *query, int64_t time_ns)
{
    if (query->step_unit)
        return calendar_period(query->zone, query->step_unit, time_ns);

    const int64_t length_ns = query->step_ns ?: 1, start_ns = time_floor(time_ns, length_ns);

    return (struct span){start_ns, start_ns + length_ns};
}

/* The share's time, rounded down to the step. */
static inline int64_t query_time(const struct query *query, const struct share *share)
{
    return query_step(query, share->time_ns).start_ns;
}

/* What a scan may round times down to without moving any into another step. */
static inline int64_t query_scan_step_ns(const struct query *query)
{
    return query->step_unit ? calendar_grain_ns(query->zone, query->range) : query->step_ns;
}
