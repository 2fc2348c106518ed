/*
 * Collectors that share a store take the minutes in turn. Each has every batch, so a minute comes
 * out the same whoever joins it. docs/collector.md explains the choice.
 */
#pragma once

#include "decoder/input/spans.h"

enum { TURNS_MAX = 60 };

/* All zero, for a collector that is alone, has every minute. */
struct turn {
    int64_t index, count;
};

/* Whether it has the minute or hour of that number. */
static inline bool turn_has(struct turn turn, int64_t number)
{
    return turn.count < 2 || number % turn.count == turn.index;
}

/* Its first stretch within whole minutes; empty if it has none of them. */
static inline struct span turn_first_within(struct turn turn, struct span minutes)
{
    int64_t minute = minutes.start_ns / NS_PER_MINUTE;

    if (turn.count < 2)
        return minutes;
    while (!turn_has(turn, minute))
        minute++;
    return span_intersect(minutes,
                          (struct span){minute * NS_PER_MINUTE, (minute + 1) * NS_PER_MINUTE});
}
