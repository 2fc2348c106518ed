/* When a link was full, and which earlier time shows how it looked before. */
#pragma once

#include "decoder/query/load.h"

/* The furthest back that the time before may lie. */
#define EPISODE_LOOKBACK_NS NS_PER_HOUR

/* Where batches must be chosen before an episode's end is known: how far it is followed. */
#define EPISODE_LOOKAHEAD_NS NS_PER_DAY

/* The first episode within `range`; empty if there is none. The speed must be known. */
struct span episode_find(const struct load_series *series, struct span range, double threshold);

/* The time after an episode in which more load would still be part of it. */
struct span episode_aftermath(const struct load_series *series, struct span episode);

/* Whether the data ends before the episode is seen to. */
bool episode_is_ongoing(const struct load_series *series, struct span episode);

/* The steady time before the load began to rise, no earlier than `not_before_ns`; may be empty. */
struct span episode_baseline(const struct load_series *series, int64_t start_ns,
                             int64_t not_before_ns);

/* The highest utilization of any step in range. */
double load_peak(const struct load_series *series, struct span range);
