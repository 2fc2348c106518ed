/* When two readings of a switch port belong to one run of its counters. */
#include "common/timestamp.h"
#include "decoder/poll/port.h"
#include "tests/unit/checks.h"

static bool reset_between(uint32_t before_ticks, int64_t elapsed_s, uint32_t after_ticks)
{
    const struct port_state before = {.index = 1, .has_uptime = true, .uptime_ticks = before_ticks};
    struct port_state after = before;

    after.monotonic_ns = elapsed_s * NS_PER_SECOND;
    after.uptime_ticks = after_ticks;
    return port_was_reset(&before, &after);
}

static void uptime_may_wrap_or_lag(void **state)
{
    (void)state;
    assert_false(reset_between(500000, 30, 503000));
    assert_false(reset_between(UINT32_MAX - 1000, 30, 2000));
    assert_false(reset_between(500000, 30, 502000));
}

static void a_restart_shows_in_uptime(void **state)
{
    (void)state;
    assert_true(reset_between(500000, 30, 1000));
    assert_true(reset_between(UINT32_MAX - 100000, 30, 2000));
    /* Up for longer than at the reading before, but not for all the time between. */
    assert_true(reset_between(6000, 3600, 120000));
}

static void a_counter_that_fell_was_cleared(void **state)
{
    const struct port_state low = {.index = 1, .out_octets = 5},
                            high = {.index = 1, .out_octets = 6};

    (void)state;
    assert_true(port_was_reset(&high, &low));
    assert_false(port_was_reset(&low, &high));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uptime_may_wrap_or_lag),
        cmocka_unit_test(a_restart_shows_in_uptime),
        cmocka_unit_test(a_counter_that_fell_was_cleared),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
