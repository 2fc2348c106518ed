/*
 * When a link's 95th percentile will reach its speed. The trend is of whole weeks, which have every
 * weekday and hour once and so need no model of either.
 */
#pragma once

#include "decoder/query/load.h"

enum { FORECAST_WEEKS_MIN = 4, FORECAST_WEEKS_MAX = 13, FORECAST_DAYS_AHEAD = 3 * 365 };

#define FORECAST_HISTORY_NS (FORECAST_WEEKS_MAX * NS_PER_WEEK)

enum outlook {
    OUTLOOK_NO_SPEED,
    OUTLOOK_TOO_SHORT, /* the history */
    OUTLOOK_REACHED,
    OUTLOOK_GROWING,
    OUTLOOK_NO_TREND, /* that stands out from the weeks' scatter, and gets there in sight */
};

struct forecast {
    enum outlook outlook;
    struct forecast_week {
        struct span span;
        double utilization; /* at its percentile, with what else a frame takes of the line */
    } weeks[FORECAST_WEEKS_MAX];
    size_t week_count;
    double growth_a_week; /* of utilization, now */

    /* Each is 0 if it is further ahead than FORECAST_DAYS_AHEAD, or never. */
    int64_t earliest_ns, likely_ns, latest_ns;
};

/*
 * From a finished series of 5-minute loads, and the weeks before `end_ns`. A link whose last week
 * is at `threshold` has reached its speed: it carries no more, whatever is asked of it.
 */
struct forecast forecast_make(const struct load_series *series, int64_t end_ns, double threshold);

const char *outlook_name(enum outlook outlook);
