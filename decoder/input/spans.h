/* Spans of time, and sets of them. A span holds its start and not its end. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/memory.h"
#include "common/timestamp.h"

struct span {
    int64_t start_ns, end_ns;
};

#define ALL_TIME ((struct span){0, TIME_MAX})

static inline int64_t span_length(struct span span)
{
    return span.end_ns > span.start_ns ? span.end_ns - span.start_ns : 0;
}

static inline bool span_holds(struct span span, int64_t time_ns)
{
    return span.start_ns <= time_ns && time_ns < span.end_ns;
}

static inline struct span span_intersect(struct span a, struct span b)
{
    return (struct span){MAX_OF(a.start_ns, b.start_ns), MIN_OF(a.end_ns, b.end_ns)};
}

static inline int64_t span_overlap(struct span a, struct span b)
{
    return span_length(span_intersect(a, b));
}

/* The shortest span that holds both. An empty span adds nothing. */
static inline struct span span_hull(struct span a, struct span b)
{
    if (!span_length(a) || !span_length(b))
        return span_length(a) ? a : b;
    return (struct span){MIN_OF(a.start_ns, b.start_ns), MAX_OF(a.end_ns, b.end_ns)};
}

static inline struct span span_widen(struct span span, int64_t margin_ns)
{
    return (struct span){span.start_ns - margin_ns, span.end_ns + margin_ns};
}

/* To whole steps. An empty span stays empty. */
static inline struct span span_round_out(struct span span, int64_t step_ns)
{
    if (!span_length(span))
        return (struct span){0};
    return (struct span){time_floor(span.start_ns, step_ns), time_ceil(span.end_ns, step_ns)};
}

/* A record's span: one that starts and ends at once still takes the shortest time we store. */
static inline struct span span_of_record(int64_t start_ns, int64_t end_ns)
{
    return (struct span){start_ns, MAX_OF(end_ns, start_ns + NS_PER_MS)};
}

/*
 * Spans of like length have one class, from 0. Only those of one class are stored together, or a
 * long one would make its short neighbours be read for all of its time.
 */
static inline int span_length_class(struct span span)
{
    const int64_t length_ns = span_length(span);

    return (length_ns > 2 * NS_PER_MINUTE) + (length_ns > NS_PER_HOUR) + (length_ns > NS_PER_DAY);
}

enum { SPAN_TEXT_SIZE = 3 * TIME_TEXT_SIZE + 8 };

/* "2026-03-02T14:00:00Z to 2026-03-02T14:05:00Z (5m)", to the millisecond. */
const char *span_format(struct span span, char text[SPAN_TEXT_SIZE]);

/* The shortest that is a multiple of both. */
int64_t common_interval_ns(int64_t a, int64_t b);

/* In order, none touching the next. */
struct span_set {
    struct span *spans;
    size_t count, capacity;
};

void span_set_add(struct span_set *set, struct span span);
void span_set_remove(struct span_set *set, struct span span);

/* Adds the part of `other` that lies within `span`. */
void span_set_add_common(struct span_set *set, const struct span_set *other, struct span span);

/* With all of another set: its union, difference and intersection. */
void span_set_add_all(struct span_set *set, const struct span_set *other);
void span_set_remove_all(struct span_set *set, const struct span_set *other);
void span_set_keep(struct span_set *set, const struct span_set *other);

void span_set_release(struct span_set *set);

/* The index of the first span that ends after that time; `count` if there is none. */
size_t span_set_seek(const struct span_set *set, int64_t time_ns);

/* How much of `span` is in the set. */
int64_t span_set_overlap(const struct span_set *set, struct span span);
struct span span_set_hull(const struct span_set *set);

/* From the first time of the set that is in range to the last. */
struct span span_set_extent(const struct span_set *set, struct span range);
