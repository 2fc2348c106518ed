#include "decoder/input/spans.h"

#include <stdlib.h>
#include <string.h>

/* Intervals divide a day, so a day is a multiple of them all. */
int64_t common_interval_ns(int64_t a, int64_t b)
{
    const int64_t larger = MAX_OF(a, b);
    int64_t multiple = larger;

    while (multiple < NS_PER_DAY && (multiple % a || multiple % b))
        multiple += larger;
    return multiple;
}

size_t span_set_seek(const struct span_set *set, int64_t time_ns)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (set->spans[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

const char *span_format(struct span span, char text[SPAN_TEXT_SIZE])
{
    const int64_t start_ns = time_floor(span.start_ns, NS_PER_MS);
    const int64_t end_ns = time_floor(span.end_ns, NS_PER_MS);
    char start[TIME_TEXT_SIZE], end[TIME_TEXT_SIZE], length[TIME_TEXT_SIZE];

    snprintf(text, SPAN_TEXT_SIZE, "%s to %s (%s)", time_format(start_ns, start),
             time_format(end_ns, end), duration_format(end_ns - start_ns, length));
    return text;
}

void span_set_add(struct span_set *set, struct span span)
{
    if (!span_length(span))
        return;

    const size_t first = span_set_seek(set, span.start_ns - 1);
    size_t after = first;
    while (after < set->count && set->spans[after].start_ns <= span.end_ns)
        span = span_hull(span, set->spans[after++]);

    set->spans = memory_reserve(set->spans, &set->capacity, set->count + 1, sizeof span);
    memmove(set->spans + first + 1, set->spans + after, (set->count - after) * sizeof span);
    set->spans[first] = span;
    set->count = first + 1 + (set->count - after);
}

void span_set_add_common(struct span_set *set, const struct span_set *other, struct span span)
{
    for (size_t i = span_set_seek(other, span.start_ns);
         i < other->count && other->spans[i].start_ns < span.end_ns; i++)
        span_set_add(set, span_intersect(other->spans[i], span));
}

void span_set_remove(struct span_set *set, struct span span)
{
    if (!span_set_overlap(set, span))
        return;

    const size_t first = span_set_seek(set, span.start_ns);
    size_t after = first;
    while (after < set->count && set->spans[after].start_ns < span.end_ns)
        after++;

    const struct span ends[2] = {{set->spans[first].start_ns, span.start_ns},
                                 {span.end_ns, set->spans[after - 1].end_ns}};
    memmove(set->spans + first, set->spans + after, (set->count - after) * sizeof span);
    set->count -= after - first;
    span_set_add(set, ends[0]);
    span_set_add(set, ends[1]);
}

void span_set_release(struct span_set *set)
{
    free(set->spans);
    *set = (struct span_set){0};
}

int64_t span_set_overlap(const struct span_set *set, struct span span)
{
    int64_t overlap_ns = 0;

    for (size_t i = span_set_seek(set, span.start_ns);
         i < set->count && set->spans[i].start_ns < span.end_ns; i++)
        overlap_ns += span_overlap(set->spans[i], span);
    return overlap_ns;
}

struct span span_set_hull(const struct span_set *set)
{
    return set->count ? span_hull(set->spans[0], set->spans[set->count - 1]) : (struct span){0};
}

void span_set_add_all(struct span_set *set, const struct span_set *other)
{
    for (size_t i = 0; i < other->count; i++)
        span_set_add(set, other->spans[i]);
}

void span_set_remove_all(struct span_set *set, const struct span_set *other)
{
    for (size_t i = 0; i < other->count; i++)
        span_set_remove(set, other->spans[i]);
}

void span_set_keep(struct span_set *set, const struct span_set *other)
{
    struct span_set common = {0};

    for (size_t i = 0; i < set->count; i++)
        span_set_add_common(&common, other, set->spans[i]);
    span_set_release(set);
    *set = common;
}

struct span span_set_extent(const struct span_set *set, struct span range)
{
    struct span extent = {0};

    for (size_t i = span_set_seek(set, range.start_ns);
         i < set->count && set->spans[i].start_ns < range.end_ns; i++)
        extent = span_hull(extent, span_intersect(set->spans[i], range));
    return span_length(extent) ? extent : (struct span){0};
}
