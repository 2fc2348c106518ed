#include "decoder/store/tiers.h"

#include <stdlib.h>

enum { ALL_SHAPES = SHAPE(SHAPE_COUNT) - 1 };

static const struct {
    const char *name;
    int64_t length_ns;
    shape_set shapes;
} units[UNIT_COUNT] = {
    [UNIT_MINUTE] = {"minute", NS_PER_MINUTE, ALL_SHAPES},

    /* What carriers bill by, and what a day's chart is drawn from. */
    [UNIT_FIVE_MINUTES] = {"five_minute", 5 * NS_PER_MINUTE,
                           SHAPE(SHAPE_USERS) | SHAPE(SHAPE_LOADS)},
    [UNIT_HOUR] = {"hour", NS_PER_HOUR, ALL_SHAPES & ~SHAPE(SHAPE_FLOWS)},
    [UNIT_DAY] = {"day", NS_PER_DAY,
                  SHAPE(SHAPE_OWNERS) | SHAPE(SHAPE_USERS) | SHAPE(SHAPE_TALLIES) |
                      SHAPE(SHAPE_SUSPECTS) | SHAPE(SHAPE_HEALTH) | SHAPE(SHAPE_HANDSHAKES) |
                      SHAPE(SHAPE_SITES)},
};

static const char *const shape_names[SHAPE_COUNT] = {
    [SHAPE_FLOWS] = "flow",           [SHAPE_DETAILS] = "detail",   [SHAPE_OWNERS] = "owner",
    [SHAPE_USERS] = "user",           [SHAPE_LOADS] = "load",       [SHAPE_TALLIES] = "tally",
    [SHAPE_MOVERS] = "mover",         [SHAPE_SUSPECTS] = "suspect", [SHAPE_HEALTH] = "health",
    [SHAPE_HANDSHAKES] = "handshake", [SHAPE_SITES] = "site",
};

int64_t unit_ns(enum unit unit)
{
    return units[unit].length_ns;
}

shape_set unit_shapes(enum unit unit)
{
    return units[unit].shapes;
}

column_set tier_columns(enum unit unit, enum shape shape)
{
    const shape_set by_minute = SHAPE(SHAPE_DETAILS) | SHAPE(SHAPE_OWNERS) | SHAPE(SHAPE_SITES);
    const bool of_intervals = unit == UNIT_MINUTE && !(by_minute & SHAPE(shape));

    return shape_columns(shape) & ~(of_intervals ? 0 : interval_columns());
}

const char *shape_name(enum shape shape)
{
    return shape_names[shape];
}

const char *tier_name(enum unit unit, enum shape shape, char name[TIER_NAME_SIZE])
{
    if (shape == SHAPE_FLOWS || shape == SHAPE_DETAILS)
        return shape == SHAPE_FLOWS ? shape_names[shape] : units[unit].name;
    snprintf(name, TIER_NAME_SIZE, "%s_%s", shape_names[shape],
             tier_columns(unit, shape) & interval_columns() ? "interval" : units[unit].name);
    return name;
}

char *commit_count_columns(void)
{
    char *text;
    size_t size;
    FILE *out = memory_stream(&text, &size);

    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        fprintf(out, "%s%s_count", shape ? ", " : "", shape_names[shape]);
    fclose(out);
    return text;
}

bool commit_is_sound(const struct commit *commit)
{
    return commit->unit >= 0 && commit->unit < UNIT_COUNT && commit->period >= 0 &&
           commit->period <= TIME_MAX / NS_PER_SECOND && commit->revision >= 0 &&
           commit->revision <= TIME_MAX;
}

bool commit_has_rows(const struct commit *commit)
{
    uint64_t any = 0;

    for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
        any |= commit->rows[shape];
    return any;
}

static size_t seek(const struct commit_list *list, enum unit unit, int64_t time_ns)
{
    size_t low = 0, high = list->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const struct commit *it = &list->items[middle];

        if (it->unit != unit ? it->unit > unit : it->period * NS_PER_SECOND >= time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct commit_list commits_within(const struct commit_list *list, enum unit unit, struct span span)
{
    const size_t first = seek(list, unit, span.start_ns), after = seek(list, unit, span.end_ns);

    return first < after ? (struct commit_list){list->items + first, after - first}
                         : (struct commit_list){0};
}

uint64_t commits_source(struct commit_list minutes)
{
    uint64_t source = 0;

    for (size_t i = 0; i < minutes.count; i++)
        source += minutes.items[i].state == COMMIT_GONE ? 0 : (uint64_t)minutes.items[i].version;
    return source;
}

bool commits_have_expired(struct commit_list minutes)
{
    for (size_t i = 0; i < minutes.count; i++)
        if (minutes.items[i].state == COMMIT_NOTES_ONLY && commit_has_rows(&minutes.items[i]))
            return true;
    return false;
}

int64_t commits_next_revision(const struct commit_list *list)
{
    /* Random, so that a retry never shares a version with the attempt that failed. */
    const int64_t step_ns = 1 + arc4random_uniform(NS_PER_MS);
    int64_t revision = time_now();

    for (size_t i = 0; i < list->count; i++)
        revision = MAX_OF(revision, list->items[i].revision + step_ns);
    return revision;
}
