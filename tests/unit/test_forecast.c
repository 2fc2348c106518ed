/*
 * Forecasts from made-up weeks whose growth is known. An argument is the number of scenes of each
 * kind, for a closer measurement than the test's.
 */
#include <math.h>

#include "decoder/query/percentile.h"
#include "decoder/query/period/forecast.h"
#include "tests/unit/checks.h"

#define END_NS (2900 * NS_PER_WEEK)
#define SPEED_BPS 100e9

enum { SAMPLES_A_WEEK = NS_PER_WEEK / BILLING_STEP_NS, SAMPLES_A_DAY = SAMPLES_A_WEEK / 7 };

static int scene_count = 25;

static double uniform(double least, double most)
{
    return least + (most - least) * ((double)random_below(1 << 30) + 0.5) / (1 << 30);
}

static double normal(void)
{
    return sqrt(-2 * log(uniform(0, 1))) * cos(2 * M_PI * uniform(0, 1));
}

struct scene {
    int weeks;
    bool is_by_rate;
    double level, weeks_left; /* the p95 at the end, and when it is 1 */
    double noise, day_noise;  /* of each sample; of each day, as a part of the load */
    double memory;            /* how much of a day's noise is the day before's */
};

static double trend_at(const struct scene *scene, double weeks)
{
    const double done = weeks / scene->weeks_left;

    return scene->is_by_rate ? pow(scene->level, 1 - done)
                             : scene->level + (1 - scene->level) * done;
}

/* Working hours and quiet weekends, with noise. */
static void draw_loads(const struct scene *scene, double *loads, size_t count)
{
    double day = normal();

    for (size_t i = 0; i < count; i++) {
        const double hours = 1 - 0.4 * cos(2 * M_PI * (double)i / SAMPLES_A_DAY);

        if (i % SAMPLES_A_DAY == 0)
            day = scene->memory * day + sqrt(1 - scene->memory * scene->memory) * normal();
        loads[i] = hours * (i / SAMPLES_A_DAY % 7 < 5 ? 1 : 0.5) * exp(scene->day_noise * day) *
                   uniform(1 - scene->noise, 1 + scene->noise);
    }
}

/* What a week's p95 of those loads is on average, by counting and not by the code under test. */
static double usual_percentile(const struct scene *scene)
{
    enum { WEEKS = 40, BINS = 4000, BINS_A_UNIT = 1000 };
    static double loads[WEEKS * SAMPLES_A_WEEK];
    double sum = 0;

    draw_loads(scene, loads, COUNT_OF(loads));
    for (size_t week = 0; week < WEEKS; week++) {
        int counts[BINS] = {0}, bin = BINS;

        for (size_t i = 0; i < SAMPLES_A_WEEK; i++)
            counts[MIN_OF((int)(loads[week * SAMPLES_A_WEEK + i] * BINS_A_UNIT), BINS - 1)]++;
        for (int above = 0; above <= SAMPLES_A_WEEK / 20;)
            above += counts[--bin];
        sum += (bin + 0.5) / BINS_A_UNIT;
    }
    return sum / WEEKS;
}

static struct forecast forecast_of(const struct scene *scene)
{
    static double loads[FORECAST_WEEKS_MAX * SAMPLES_A_WEEK];
    const size_t count = (size_t)scene->weeks * SAMPLES_A_WEEK;
    const int64_t start_ns = END_NS - scene->weeks * NS_PER_WEEK;
    const double usual = usual_percentile(scene);
    struct load_series series = {.step_ns = BILLING_STEP_NS,
                                 .speed_bps = SPEED_BPS,
                                 .points = MAP_OF(struct load_point, start_ns)};

    draw_loads(scene, loads, count);
    span_set_add(&series.covered, (struct span){start_ns, END_NS});
    for (size_t i = 0; i < count; i++) {
        const int64_t at_ns = start_ns + (int64_t)i * BILLING_STEP_NS;
        const double load =
            loads[i] / usual * trend_at(scene, (double)(at_ns - END_NS) / NS_PER_WEEK);

        ((struct load_point *)map_obtain(&series.points, &at_ns))->seen.bytes =
            (uint64_t)(fmin(fmax(load, 0), 1) * SPEED_BPS / 8 * 300);
    }

    const struct forecast forecast = forecast_make(&series, END_NS, 0.9);

    span_set_release(&series.covered);
    map_release(&series.points);
    return forecast;
}

/* The part of the scenes whose range holds the true date. */
static double measure(bool is_by_rate, double memory)
{
    int made = 0, held = 0, dated = 0, dated_held = 0;

    while (made < scene_count) {
        const struct scene scene = {FORECAST_WEEKS_MIN + (int)random_below(5),
                                    is_by_rate,
                                    uniform(0.45, 0.8),
                                    uniform(8, 52),
                                    uniform(0.02, 0.3),
                                    uniform(0, 0.08),
                                    memory};
        const struct forecast it = forecast_of(&scene);
        const int64_t true_ns = END_NS + (int64_t)(scene.weeks_left * NS_PER_WEEK);
        const bool holds =
            it.earliest_ns && it.earliest_ns <= true_ns && true_ns <= (it.latest_ns ?: TIME_MAX);

        if (it.outlook == OUTLOOK_REACHED)
            continue;
        made++;
        held += holds;
        dated += it.outlook == OUTLOOK_GROWING;
        dated_held += it.outlook == OUTLOOK_GROWING && holds;
    }
    print_message(
        "by %s, memory %.1f: %d of %d ranges hold the date; %d of the %d with a likely date\n",
        is_by_rate ? "a rate" : "an amount", memory, held, made, dated_held, dated);
    return (double)held / made;
}

TEST(the_range_holds_the_true_date_nine_times_in_ten)
{
    const double held =
        measure(false, 0) + measure(true, 0) + measure(false, 0.6) + measure(true, 0.6);

    assert_true(held / 4 >= 0.9);
}

TEST(steady_growth_gives_a_narrow_range)
{
    const struct forecast it =
        forecast_of(&(struct scene){8, false, 0.8, .weeks_left = 6, .noise = 0.02});

    assert_int_equal(it.outlook, OUTLOOK_GROWING);
    assert_in_range(it.likely_ns, END_NS + 5 * NS_PER_WEEK, END_NS + 7 * NS_PER_WEEK);
    assert_in_range(it.latest_ns - it.earliest_ns, NS_PER_WEEK, 4 * NS_PER_WEEK);
}

TEST(no_date_without_history_growth_or_room)
{
    const struct forecast level =
        forecast_of(&(struct scene){8, false, 0.5, .weeks_left = 1e9, .noise = 0.02});

    assert_int_equal(level.outlook, OUTLOOK_NO_TREND);
    assert_int_equal(level.earliest_ns + level.likely_ns + level.latest_ns, 0);
    assert_int_equal(forecast_of(&(struct scene){3, false, 0.5, .weeks_left = 9}).outlook,
                     OUTLOOK_TOO_SHORT);
    assert_int_equal(forecast_of(&(struct scene){5, false, 0.99, .weeks_left = 9}).outlook,
                     OUTLOOK_REACHED);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_range_holds_the_true_date_nine_times_in_ten),
        cmocka_unit_test(steady_growth_gives_a_narrow_range),
        cmocka_unit_test(no_date_without_history_growth_or_room),
    };

    if (argc > 1)
        scene_count = (int)strtol(argv[1], NULL, 10);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
