#include "common/timestamp.h"
#include "tests/unit/checks.h"

static struct error err;

TEST(every_spelling_gives_the_same_time)
{
    static const char *const cases[] = {"2026-03-02T14:00:00Z",
                                        "2026-03-02t14:00z",
                                        "2026-03-02 14:00:00.000 UTC",
                                        "20260302T140000Z",
                                        "2026-03-02T09:00:00-05:00",
                                        "2026-03-02 19:30:00,0+0530",
                                        "2026/3/2 15:00:00+01",
                                        "2026-03-02 15:00:00 +0100 CET",
                                        "2026-03-02T15:00+01:00[Europe/Paris]",
                                        "Mon, 02 Mar 2026 14:00:00 GMT",
                                        "02/Mar/2026:14:00:00 +0000",
                                        "Mon Mar  2 14:00:00 UTC 2026",
                                        "Mon Mar  2 03:00:00 PM +01 2026",
                                        "Mon  2 Mar 14:00:00 GMT 2026",
                                        "Mon Mar 2 09:00:00 2026 -0500",
                                        "Mon Mar 02 2026 09:00:00 GMT-0500",
                                        "March 2, 2026 2:00 pm UTC",
                                        "02-Mar-2026 14:00:00.000 +0000",
                                        "2026-03-03 12:00 AM +10:00",
                                        "1772460000",
                                        "1772460000000",
                                        "1772460000000000",
                                        "1772460000000000000",
                                        "@1772460000.0"};
    int64_t time_ns;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (time_parse(cases[i], &time_ns, &err) < 0)
            fail_msg("%s", err.message);
        assert_int_equal(time_ns, 1772460000 * NS_PER_SECOND);
    }
}

TEST(wrong_times_name_the_cause)
{
    static const char *const cases[][2] = {
        {"2026-03-02T14:00:00", "offset"},          {"2026-03-02 14:00:00 CST", "offset"},
        {"2026-02-29T00:00:00Z", "calendar"},       {"1969-12-31T23:59:59Z", "1970"},
        {"9999-01-01T00:00:00Z", "2200"},           {"20260302140000", "no Unix time"},
        {"03/02/2026 14:00Z", "not a time"},        {"", "not a time"},
        {"Mon Mar  2 09:00:00 EST 2026", "offset"}, {"2026-03-02 14:00 PM Z", "not a time"}};
    int64_t time_ns;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(time_parse(cases[i][0], &time_ns, &err), -1);
        assert_contains(err.message, cases[i][1]);
    }
}

TEST(a_duration_has_no_unit_below_seconds_beside_a_larger_one)
{
    static const char *const texts[] = {"0s",    "36.028s", "1m4.338s",    "1m0.5s",
                                        "1h30m", "30d",     "1d1s",        "250ms",
                                        "1.5ms", "7ns",     "1.000000001s"};
    char text[TIME_TEXT_SIZE];
    int64_t duration_ns;

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_int_equal(duration_parse(texts[i], &duration_ns, &err), 0);
        assert_string_equal(duration_format(duration_ns, text), texts[i]);
    }
    assert_string_equal(duration_format(-250 * NS_PER_MS, text), "-250ms");
}

/* time_format() uses the C library's calendar, so this checks ours against it. */
TEST(printed_times_and_durations_read_back)
{
    char text[TIME_TEXT_SIZE];
    int64_t parsed;

    for (int i = 0; i < 20000; i++) {
        const int64_t time_ns = (int64_t)random_below(TIME_MAX),
                      duration_ns = time_ns % DURATION_MAX;

        assert_int_equal(time_parse(time_format(time_ns, text), &parsed, &err), 0);
        assert_int_equal(parsed, time_ns);
        assert_int_equal(duration_parse(duration_format(duration_ns, text), &parsed, &err), 0);
        assert_int_equal(parsed, duration_ns);
    }
    assert_string_equal(time_format(50 * NS_PER_MS, text), "1970-01-01T00:00:00.050Z");
}

TEST(durations_take_fractions_and_refuse_the_absurd)
{
    static const char *const wrong[] = {"",          "-1s",   "1h30",
                                        "5 parsecs", "3661d", "18446744073709551615w"};
    int64_t duration_ns;

    assert_int_equal(duration_parse("1.5 h", &duration_ns, &err), 0);
    assert_int_equal(duration_ns, 90 * NS_PER_MINUTE);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(duration_parse(wrong[i], &duration_ns, &err), -1);
}

TEST(the_sized_parser_agrees_with_the_general_one)
{
    static const char alphabet[] = "00112399-:.TZ /\xb0";
    size_t valid = 0;

    for (int round = 0; round < 50000; round++) {
        char text[TIME_TEXT_SIZE];
        const int64_t unit_ns = round % 2 ? NS_PER_SECOND : NS_PER_MS;
        const size_t size = strlen(
            time_format((int64_t)random_below((uint64_t)(TIME_MAX / unit_ns)) * unit_ns, text));
        int64_t general = 0, sized = 0;
        struct error ignored;

        for (uint64_t changes = random_below(3); changes > 0; changes--)
            text[random_below(size)] = alphabet[random_below(sizeof alphabet - 1)];
        assert_int_equal(time_parse_sized(text, size, &sized, &ignored),
                         time_parse(text, &general, &ignored));
        assert_int_equal(sized, general);
        valid += general > 0;
    }
    assert_true(valid > 15000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_gives_the_same_time),
        cmocka_unit_test(wrong_times_name_the_cause),
        cmocka_unit_test(printed_times_and_durations_read_back),
        cmocka_unit_test(a_duration_has_no_unit_below_seconds_beside_a_larger_one),
        cmocka_unit_test(the_sized_parser_agrees_with_the_general_one),
        cmocka_unit_test(durations_take_fractions_and_refuse_the_absurd),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
