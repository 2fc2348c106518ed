/*
 * A few weeks cannot tell growth by an amount from growth by a rate, so both are fitted by least
 * squares. The range runs from the first day on which either's 95% band touches the speed to the
 * day by which both have passed it.
 */
#include "decoder/query/period/forecast.h"

#include <math.h>

#include "decoder/query/percentile.h"

/* A week with less lacks too many of its busy or of its quiet hours. */
#define WEEK_COVERAGE_MIN 0.85

/* One odd week can bend a few, so compound growth must fit so many times as well to be likely. */
#define RATE_FITS_BETTER_MIN 4

/* An idle week has no logarithm. */
#define UTILIZATION_MIN 1e-6

/* Student's t at 97.5%, by the number of weeks; a line takes two degrees of freedom. */
static const double quantiles[FORECAST_WEEKS_MAX + 1] = {
    [FORECAST_WEEKS_MIN] = 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201};

/* Through the weeks' utilizations or their logarithms. Time is in weeks, and 0 at the end. */
struct trend {
    bool is_by_rate;
    double mean_time, mean, slope;
    double mean_margin, slope_margin; /* at 95% */
    double misfit;                    /* the sum of squared errors of utilization */
};

static double time_of(const struct forecast_week *week, int64_t end_ns)
{
    return (double)(week->span.start_ns - end_ns) / NS_PER_WEEK + 0.5;
}

static double scaled(const struct trend *trend, double utilization)
{
    return trend->is_by_rate ? log(fmax(utilization, UTILIZATION_MIN)) : utilization;
}

static double line_at(const struct trend *trend, double time)
{
    return trend->mean + trend->slope * (time - trend->mean_time);
}

static double utilization_at(const struct trend *trend, double time)
{
    return trend->is_by_rate ? exp(line_at(trend, time)) : line_at(trend, time);
}

static struct trend fit(const struct forecast *forecast, int64_t end_ns, bool is_by_rate)
{
    const struct forecast_week *weeks = forecast->weeks, *after = weeks + forecast->week_count;
    const double count = (double)forecast->week_count;
    struct trend trend = {.is_by_rate = is_by_rate};
    double spread = 0, squares = 0;

    for (const struct forecast_week *it = weeks; it < after; it++) {
        trend.mean_time += time_of(it, end_ns) / count;
        trend.mean += scaled(&trend, it->utilization) / count;
    }
    for (const struct forecast_week *it = weeks; it < after; it++) {
        const double time = time_of(it, end_ns) - trend.mean_time;

        spread += time * time;
        trend.slope += time * (scaled(&trend, it->utilization) - trend.mean);
    }
    trend.slope /= spread;
    for (const struct forecast_week *it = weeks; it < after; it++) {
        squares += pow(scaled(&trend, it->utilization) - line_at(&trend, time_of(it, end_ns)), 2);
        trend.misfit += pow(it->utilization - utilization_at(&trend, time_of(it, end_ns)), 2);
    }

    const double margin = quantiles[forecast->week_count] * sqrt(squares / (count - 2));

    trend.mean_margin = margin / sqrt(count);
    trend.slope_margin = margin / sqrt(spread);
    return trend;
}

/* The first day on which the line, or an edge of its band (`side` 1 or -1), is at the speed. */
static int crossing_day(const struct trend *trend, int side)
{
    int day = 0;

    for (; day <= FORECAST_DAYS_AHEAD; day++) {
        const double time = day / 7.0;
        const double margin =
            hypot(trend->mean_margin, trend->slope_margin * (time - trend->mean_time));

        if (line_at(trend, time) + side * margin >= scaled(trend, 1))
            break;
    }
    return day;
}

static int64_t time_of_day(int64_t end_ns, int day, int margin_days)
{
    const int64_t time_ns = end_ns + MAX_OF(day + margin_days, 0) * NS_PER_DAY;

    return day > FORECAST_DAYS_AHEAD || time_ns > TIME_MAX ? 0 : time_ns;
}

static void extrapolate(struct forecast *forecast, int64_t end_ns)
{
    /* A week's percentile may be set on any of its days. */
    enum { MARGIN_DAYS = 4 };
    const struct trend amount = fit(forecast, end_ns, false), rate = fit(forecast, end_ns, true);
    const struct trend *better =
        RATE_FITS_BETTER_MIN * rate.misfit < amount.misfit ? &rate : &amount;

    forecast->growth_a_week = utilization_at(better, 0.5) - utilization_at(better, -0.5);
    forecast->earliest_ns =
        time_of_day(end_ns, MIN_OF(crossing_day(&amount, 1), crossing_day(&rate, 1)), -MARGIN_DAYS);
    forecast->latest_ns = time_of_day(
        end_ns, MAX_OF(crossing_day(&amount, -1), crossing_day(&rate, -1)), MARGIN_DAYS);
    if (better->slope > better->slope_margin)
        forecast->likely_ns = time_of_day(end_ns, crossing_day(better, 0), 0);
    forecast->outlook = forecast->likely_ns ? OUTLOOK_GROWING : OUTLOOK_NO_TREND;
}

static void add_week(struct forecast *forecast, const struct load_series *series, struct span week)
{
    if ((double)span_set_overlap(&series->covered, week) < WEEK_COVERAGE_MIN * NS_PER_WEEK)
        return;

    const struct billed_link p95 = find_percentile(series, week);
    const double bps =
        load_average(series, span_round_out(p95.sample, BILLING_STEP_NS)).occupied_bps;

    forecast->weeks[forecast->week_count++] =
        (struct forecast_week){week, bps / (double)series->speed_bps};
}

struct forecast forecast_make(const struct load_series *series, int64_t end_ns, double threshold)
{
    struct forecast forecast = {OUTLOOK_NO_SPEED};

    if (!series->speed_bps)
        return forecast;
    end_ns = time_floor(end_ns, BILLING_STEP_NS);
    for (int64_t at_ns = end_ns - FORECAST_HISTORY_NS; at_ns < end_ns; at_ns += NS_PER_WEEK)
        add_week(&forecast, series, (struct span){at_ns, at_ns + NS_PER_WEEK});
    if (forecast.week_count && forecast.weeks[forecast.week_count - 1].utilization >= threshold)
        forecast.outlook = OUTLOOK_REACHED;
    else if (forecast.week_count < FORECAST_WEEKS_MIN)
        forecast.outlook = OUTLOOK_TOO_SHORT;
    else
        extrapolate(&forecast, end_ns);
    return forecast;
}

const char *outlook_name(enum outlook outlook)
{
    static const char *const names[] = {
        [OUTLOOK_NO_SPEED] = "no-speed", [OUTLOOK_TOO_SHORT] = "too-short",
        [OUTLOOK_REACHED] = "reached",   [OUTLOOK_GROWING] = "growing",
        [OUTLOOK_NO_TREND] = "no-trend",
    };

    return names[outlook];
}
