/*
 * Chooses the N of `--sample auto`. A full queue alone proves nothing: after a hiccup it is full
 * too, but shrinks. So N rises when the queue stays long although the loop is working on it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { GOVERNOR_ONE_IN_MAX = 256 }; /* beyond it, receiving costs far more than metering */

struct governor {
    uint32_t one_in;
    bool wary;             /* it was sampling a moment ago, so a growing queue is no hiccup */
    unsigned passes;       /* since the queue became long, or was last judged */
    unsigned mark_percent; /* the backlog then */
    int64_t calm_since_ns;
};

#define GOVERNOR_EXACT ((struct governor){.one_in = 1})

/* On every pass of a poll loop. Returns whether `one_in` changed. */
bool governor_watch_queue(struct governor *governor, int64_t now_ns, unsigned backlog_percent);

/* The N for the next interval's new flows, after one that let in `flow_count` at 1 in `one_in`. */
uint32_t governor_rate_for_table(uint32_t one_in, uint32_t flow_count, uint32_t flow_limit);
