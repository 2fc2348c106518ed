#include "probe/meter/governor.h"

#include <stdlib.h>

#include "common/memory.h"
#include "common/timestamp.h"

#define CALM_NS (250 * NS_PER_MS) /* of a short queue, for each halving of N */

enum { WARY_GROWTH_PERCENT = 10 };

/* Patience is in passes of the loop: time also goes by while the loop is kept from running. */
struct temper {
    unsigned long_percent, patience;
};

static const struct temper at_ease = {50, 512}, wary = {25, 128};

static bool relax(struct governor *governor, int64_t now_ns)
{
    governor->passes = 0;
    if (!governor->wary || llabs(now_ns - governor->calm_since_ns) < CALM_NS)
        return false;
    governor->calm_since_ns = now_ns;
    governor->wary = governor->one_in > 1;
    if (governor->wary)
        governor->one_in /= 2;
    return governor->wary;
}

bool governor_watch_queue(struct governor *governor, int64_t now_ns, unsigned backlog_percent)
{
    const struct temper *temper = governor->wary ? &wary : &at_ease;

    if (backlog_percent < temper->long_percent)
        return relax(governor, now_ns);

    governor->calm_since_ns = now_ns;
    if (governor->passes++ == 0)
        governor->mark_percent = backlog_percent;

    const bool surging =
        governor->wary && backlog_percent >= governor->mark_percent + WARY_GROWTH_PERCENT;

    if (!surging && governor->passes < temper->patience)
        return false;
    governor->passes = 0;
    if (backlog_percent < governor->mark_percent || governor->one_in == GOVERNOR_ONE_IN_MAX)
        return false;
    governor->one_in *= 2;
    governor->wary = true;
    return true;
}

uint32_t governor_rate_for_table(uint32_t one_in, uint32_t flow_count, uint32_t flow_limit)
{
    if (flow_count >= flow_limit)
        return MIN_OF(4 * one_in, GOVERNOR_ONE_IN_MAX);
    /* Halving N at most doubles the flows. Aim to leave a quarter of the table free. */
    for (uint64_t flows = 2 * (uint64_t)flow_count;
         one_in > 1 && flows <= flow_limit - flow_limit / 4; flows *= 2)
        one_in /= 2;
    return one_in;
}
