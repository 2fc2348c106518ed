#include "common/options.h"
#include "common/timestamp.h"
#include "tests/unit/checks.h"

static struct values {
    const char *dpdk;
    int64_t interval_ns;
    bool once;
} values;

static const struct option_spec specs[] = {
    {"dpdk", "ARGS", option_text, offsetof(struct values, dpdk), "EAL arguments"},
    {"interval", "T", option_interval, offsetof(struct values, interval_ns), "batch length"},
    {"once", NULL, option_flag, offsetof(struct values, once), "then stop"},
    {0},
};
static const struct option_group group = {specs, &values};
static struct error err;

TEST(options_and_operands_mix)
{
    char *argv[] = {"x", "-", "--dpdk", "--no-pci", "--interval=1m", "--", "--once"};
    struct argument_list operands = {0};

    assert_int_equal(options_parse(COUNT_OF(argv), argv, &group, 1, &operands, &err),
                     OPTIONS_PARSED);
    assert_string_equal(values.dpdk, "--no-pci");
    assert_int_equal(values.interval_ns, NS_PER_MINUTE);
    assert_false(values.once);
    assert_int_equal(operands.count, 2);
    free(operands.items);
}

TEST(mistakes_say_what_is_allowed)
{
    static char *const cases[][2] = {{"--intervl", "did you mean --interval"},
                                     {"--zebra", "--dpdk, --interval, --once"},
                                     {"--dpdk", "needs a value"},
                                     {"--once=1", "takes no value"},
                                     {"--interval=7s", "divide a day"},
                                     {"file", "unexpected"}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(options_parse(2, (char *[]){"x", cases[i][0]}, &group, 1, NULL, &err),
                         OPTIONS_WRONG);
        assert_contains(err.message, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_and_operands_mix),
        cmocka_unit_test(mistakes_say_what_is_allowed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
