#include "common/units.h"
#include "tests/unit/checks.h"

static struct error err;

TEST(speeds_are_bits)
{
    static const char *const same[] = {"100G", "100 Gbit/s", "100gbps",
                                       "0.1T", "100GbE",     "100000 Mb/s"};
    static const char *const wrong[] = {"", "0", "fast", "100 GB/s", "1,5G", "99999999999T"};
    uint64_t speed;

    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_int_equal(speed_parse(same[i], &speed, &err), 0);
        assert_int_equal(speed, 100 * BILLION);
    }
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(speed_parse(wrong[i], &speed, &err), -1);
}

TEST(sizes_and_numbers_are_exact)
{
    uint64_t value;

    assert_int_equal(size_parse("512M", &value, &err), 0);
    assert_int_equal(value, 512 << 20);
    assert_int_equal(size_parse("512 MB", &value, &err), 0);
    assert_int_equal(value, 512000000);
    assert_int_equal(number_parse("18446744073709551615", 0, UINT64_MAX, &value, &err), 0);
    assert_int_equal(value, UINT64_MAX);
    assert_int_equal(number_parse("18446744073709551616", 0, UINT64_MAX, &value, &err), -1);
    assert_int_equal(number_parse("-1", 0, UINT64_MAX, &value, &err), -1);
}

TEST(amounts_print_with_three_digits)
{
    char text[UNIT_TEXT_SIZE];

    assert_string_equal(bytes_format(73400320, text), "73.4 MB");
    assert_string_equal(bytes_format(999600, text), "1.00 MB");
    assert_string_equal(rate_format(9.79e9, text), "9.79 Gbit/s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(speeds_are_bits),
        cmocka_unit_test(sizes_and_numbers_are_exact),
        cmocka_unit_test(amounts_print_with_three_digits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
