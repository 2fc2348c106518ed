#include <time.h>

#include "decoder/facts/calendar.h"
#include "tests/unit/checks.h"

static struct error err;

static struct time_zone *open_zone(const char *name)
{
    struct time_zone *zone = time_zone_open(name, &err);

    assert_non_null(zone);
    return zone;
}

static int64_t at(const char *text)
{
    int64_t time_ns;

    assert_int_equal(time_parse(text, &time_ns, &err), 0);
    return time_ns;
}

TEST(days_on_which_clocks_change)
{
    static const struct {
        const char *zone, *start;
        int minutes;
    } days[] = {
        {"Europe/Oslo", "2026-03-29T00:00:00+01:00", 23 * 60},
        {"Europe/Oslo", "2026-10-25T00:00:00+02:00", 25 * 60},
        {"Europe/Oslo", "2100-03-28T00:00:00+01:00", 23 * 60},
        {"America/Santiago", "2024-09-08T01:00:00-03:00", 23 * 60}, /* no midnight */
        {"America/Havana", "2024-11-03T00:00:00-04:00", 25 * 60},   /* two */
        {"Australia/Lord_Howe", "2024-10-06T00:00:00+10:30", 23 * 60 + 30},
        {"Pacific/Apia", "2011-12-31T00:00:00+14:00", 24 * 60}, /* the 30th was left out */
    };
    char text[TIME_TEXT_SIZE];

    for (size_t i = 0; i < COUNT_OF(days); i++) {
        struct time_zone *zone = open_zone(days[i].zone);
        const struct span day =
            calendar_period(zone, CALENDAR_DAY, at(days[i].start) + 12 * NS_PER_HOUR);

        assert_string_equal(local_time_format(zone, day.start_ns, text), days[i].start);
        assert_int_equal(span_length(day), days[i].minutes * NS_PER_MINUTE);
        time_zone_close(zone);
    }
}

static struct tm by_the_c_library(int64_t time_ns)
{
    struct tm tm;

    return *localtime_r(&(time_t){time_ns / NS_PER_SECOND}, &tm);
}

static void check_periods(const struct time_zone *zone, int64_t time_ns)
{
    const struct tm now = by_the_c_library(time_ns);

    assert_int_equal(calendar_hour_of_week(zone, time_ns),
                     (now.tm_wday + 6) % 7 * 24 + now.tm_hour);
    for (enum calendar_unit unit = CALENDAR_DAY; unit <= CALENDAR_MONTH; unit++) {
        const struct span period = calendar_period(zone, unit, time_ns);
        const struct tm first = by_the_c_library(period.start_ns);

        assert_true(span_holds(period, time_ns));
        assert_int_equal(calendar_period(zone, unit, period.end_ns).start_ns, period.end_ns);
        assert_int_not_equal(by_the_c_library(period.start_ns - 1).tm_mday, first.tm_mday);
        assert_true(unit == CALENDAR_DAY    ? first.tm_mday == now.tm_mday
                    : unit == CALENDAR_WEEK ? first.tm_wday == 1
                                            : first.tm_mday == 1 && first.tm_mon == now.tm_mon);
        assert_int_equal(period.start_ns % calendar_grain_ns(zone, period), 0);
        assert_int_equal(calendar_previous(zone, period).start_ns,
                         calendar_period(zone, unit, period.start_ns - 1).start_ns);
    }
}

TEST(periods_agree_with_the_c_library)
{
    static const char *const names[] = {"Europe/Oslo",      "America/New_York", "Asia/Kathmandu",
                                        "America/Santiago", "Pacific/Chatham",  "UTC"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct time_zone *zone = open_zone(names[i]);

        setenv("TZ", names[i], 1);
        tzset();
        for (int k = 0; k < 2000; k++)
            check_periods(zone, at("2015-01-01T00:00Z") + (int64_t)random_below(9000 * NS_PER_DAY));
        for (enum calendar_unit unit = CALENDAR_DAY; unit <= CALENDAR_MONTH; unit++) {
            assert_true(span_holds(calendar_period(zone, unit, 0), 0));
            assert_true(span_holds(calendar_period(zone, unit, TIME_MAX - 1), TIME_MAX - 1));
        }
        time_zone_close(zone);
    }
}

TEST(times_without_an_offset)
{
    static const char *const same[][2] = {
        {"2026-03-29", "2026-03-28T23:00Z"},          {"2026-03-29 03:00", "2026-03-29T01:00Z"},
        {"29 Mar 2026 2:30 PM", "2026-03-29T12:30Z"}, {"2026-03-29T02:30Z", "2026-03-29T02:30Z"},
        {"1772460000", "2026-03-02T14:00Z"},
    };
    static const char *const refused[][2] = {
        {"2026-03-29 02:30", "skip"},
        {"2026-10-25 02:30", "2026-10-25T02:30:00+02:00 or 2026-10-25T02:30:00+01:00"},
        {"yesterdays", "is not a time"},
        {"last year", "is not a time"},
    };
    struct time_zone *oslo = open_zone("Europe/Oslo");
    int64_t time_ns;

    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_int_equal(local_time_parse(oslo, same[i][0], &time_ns, &err), 0);
        assert_int_equal(time_ns, at(same[i][1]));
    }
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_int_equal(local_time_parse(oslo, refused[i][0], &time_ns, &err), -1);
        assert_contains(err.message, refused[i][1]);
    }
    assert_int_equal(local_time_parse(NULL, "2026-03-02 14:00", &time_ns, &err), -1);
    time_zone_close(oslo);
}

TEST(weeks_and_months_by_name)
{
    struct span period;

    assert_int_equal(calendar_parse_period(NULL, CALENDAR_WEEK, "2026-W01", &period, &err), 0);
    assert_int_equal(period.start_ns, at("2025-12-29T00:00Z"));
    assert_int_equal(calendar_parse_period(NULL, CALENDAR_WEEK, "2026-03-08", &period, &err), 0);
    assert_int_equal(period.start_ns, at("2026-03-02T00:00Z"));
    assert_int_equal(calendar_parse_period(NULL, CALENDAR_MONTH, "2028-02", &period, &err), 0);
    assert_int_equal(span_length(period), 29 * NS_PER_DAY);
    assert_int_equal(calendar_parse_period(NULL, CALENDAR_WEEK, "2025-W53", &period, &err), -1);
    assert_int_equal(calendar_parse_period(NULL, CALENDAR_MONTH, "2026-13", &period, &err), -1);
    assert_int_equal(calendar_parse_period(NULL, CALENDAR_MONTH, "last week", &period, &err), -1);
}

TEST(only_the_databases_names_are_zones)
{
    static const char *const names[] = {
        "",     "UTC+2",    "+02:00",        "Europe",
        "Oslo", "zone.tab", "Europe/../UTC", "/usr/share/zoneinfo/UTC"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_null(time_zone_open(names[i], &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(days_on_which_clocks_change),
        cmocka_unit_test(periods_agree_with_the_c_library),
        cmocka_unit_test(times_without_an_offset),
        cmocka_unit_test(weeks_and_months_by_name),
        cmocka_unit_test(only_the_databases_names_are_zones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
