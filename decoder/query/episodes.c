#include "decoder/query/episodes.h"

#include <math.h>

enum {
    DIP_STEPS_MAX = 2, /* TCP backs off: so short a dip does not end an episode */
    TREND_STEPS = 3,   /* a trend is judged by windows of this many */
    BASELINE_STEPS_MAX = 30,
};

/* A sampled load must be so many standard deviations above the threshold less that part. */
#define DEVIATIONS_MIN 3.5
#define DOUBT_MAX 0.05

/* As parts of the load at the start of the episode. */
#define RISE_MIN 0.004
#define STEADY_WITHIN 0.05

static double step_utilization(const struct load_series *series, size_t index)
{
    const int64_t start_ns = load_point_at(series, index)->start_ns;
    const struct load_average load =
        load_average(series, (struct span){start_ns, start_ns + series->step_ns});

    /* A run's first moments may hold a burst and little time. */
    if (load.seconds * NS_PER_SECOND < (double)series->least_ns)
        return 0;
    return load.occupied_bps / (double)series->speed_bps;
}

static struct span find_candidate(const struct load_series *series, struct span range,
                                  double threshold)
{
    const size_t after = load_seek(series, range.end_ns);
    struct span episode = {0};

    for (size_t i = load_seek(series, range.start_ns); i < after; i++) {
        const int64_t start_ns = load_point_at(series, i)->start_ns;

        if (span_length(episode) && start_ns > episode.end_ns + DIP_STEPS_MAX * series->step_ns)
            break;
        if (step_utilization(series, i) >= threshold)
            episode = span_hull(episode, (struct span){start_ns, start_ns + series->step_ns});
    }
    return episode;
}

/* Among many sampled steps of a busy link, some read as full by chance. */
static bool is_beyond_chance(const struct load_series *series, struct span span, double threshold)
{
    const double least_bps = (threshold - DOUBT_MAX) * (double)series->speed_bps;
    const size_t after = load_seek(series, span.end_ns);
    double sum_bps = 0, variance = 0;

    /* Any stretch of it will do, so that dips do not count against it. */
    for (size_t i = load_seek(series, span.start_ns); i < after; i++) {
        const int64_t start_ns = load_point_at(series, i)->start_ns;
        const struct load_average load =
            load_average(series, (struct span){start_ns, start_ns + series->step_ns});

        sum_bps += load.occupied_bps - least_bps;
        variance += load.deviation_bps * load.deviation_bps;
        if (sum_bps >= DEVIATIONS_MIN * sqrt(variance))
            return true;
        if (sum_bps < 0)
            sum_bps = variance = 0;
    }
    return false;
}

struct span episode_find(const struct load_series *series, struct span range, double threshold)
{
    struct span episode;

    while (span_length(episode = find_candidate(series, range, threshold)) &&
           !is_beyond_chance(series, episode, threshold))
        range.start_ns = episode.end_ns;
    return episode;
}

struct span episode_aftermath(const struct load_series *series, struct span episode)
{
    return (struct span){episode.end_ns, episode.end_ns + (DIP_STEPS_MAX + 1) * series->step_ns};
}

/* One lower step shows no end: a capture's last interval counts whole, wherever it was cut. */
bool episode_is_ongoing(const struct load_series *series, struct span episode)
{
    struct span after = episode_aftermath(series, episode);

    after.start_ns += series->step_ns;
    return load_average(series, after).seconds <= 0;
}

double load_peak(const struct load_series *series, struct span range)
{
    const size_t after = load_seek(series, range.end_ns);
    double peak = 0;

    for (size_t i = load_seek(series, range.start_ns); i < after; i++)
        peak = fmax(peak, step_utilization(series, i));
    return peak;
}

struct history {
    const struct load_series *series;
    int64_t earliest_ns;
    double scale_bps;
};

/* The load in the `steps` before `end_ns`; NAN, which compares false, if no probe covers them. */
static double load_before(const struct history *history, int64_t end_ns, int steps)
{
    const struct span span = {
        MAX_OF(end_ns - steps * history->series->step_ns, history->earliest_ns), end_ns};

    return span_set_overlap(&history->series->covered, span)
               ? load_average(history->series, span).occupied_bps
               : NAN;
}

/* Whether the load was still rising in the `steps` before `end_ns`, not level after a jump. */
static bool was_rising(const struct history *history, int64_t end_ns, int steps)
{
    const int64_t step_ns = history->series->step_ns;
    const double rise_bps =
        load_before(history, end_ns, steps) - load_before(history, end_ns - steps * step_ns, steps);
    const double rise_within_bps =
        load_before(history, end_ns, 1) - load_before(history, end_ns - (steps - 1) * step_ns, 1);

    if (steps > 1 && rise_bps > STEADY_WITHIN * history->scale_bps)
        return rise_within_bps > rise_bps / 4;
    return rise_bps > RISE_MIN * history->scale_bps;
}

/*
 * Comparing with the last minute would hide a cause that ramped up slowly, and comparing with long
 * ago would blame whatever had started since. So this walks back for as long as the load was still
 * rising, and then takes as much as was steady.
 */
struct span episode_baseline(const struct load_series *series, int64_t start_ns,
                             int64_t not_before_ns)
{
    const int64_t step_ns = series->step_ns, trend_ns = TREND_STEPS * step_ns;
    const int64_t first_data_ns = span_set_hull(&series->covered).start_ns;
    const struct history history = {
        .series = series,
        .earliest_ns =
            MAX_OF(not_before_ns,
                   time_floor(MAX_OF(start_ns - EPISODE_LOOKBACK_NS, first_data_ns), step_ns)),
        .scale_bps = load_average(series, (struct span){start_ns, start_ns + step_ns}).occupied_bps,
    };
    int64_t end_ns = start_ns;

    while (was_rising(&history, end_ns, 1))
        end_ns -= step_ns;
    while (was_rising(&history, end_ns, TREND_STEPS))
        end_ns -= trend_ns;

    const double steady_bps = load_before(&history, end_ns, TREND_STEPS);
    if (isnan(steady_bps))
        return (struct span){0};

    int64_t begin_ns = end_ns - trend_ns;
    while (end_ns - begin_ns < BASELINE_STEPS_MAX * step_ns &&
           fabs(load_before(&history, begin_ns, TREND_STEPS) - steady_bps) <=
               STEADY_WITHIN * history.scale_bps)
        begin_ns -= trend_ns;
    return (struct span){MAX_OF(begin_ns, history.earliest_ns), end_ns};
}
