#include "common/log.h"
#include "common/timestamp.h"
#include "tests/unit/checks.h"

static int64_t now_ns;

int64_t fake_monotonic(void) __asm__("__wrap_time_monotonic");
int64_t fake_monotonic(void)
{
    return now_ns;
}

static char logged[4096];

/* Runs the statement with standard error going to `logged`, and gives the number of lines. */
#define LINES_OF(statement)                            \
    ({                                                 \
        FILE *const real = stderr;                     \
        size_t lines = 0;                              \
        memset(logged, 0, sizeof logged);              \
        stderr = fmemopen(logged, sizeof logged, "w"); \
        statement;                                     \
        fclose(stderr);                                \
        stderr = real;                                 \
        for (const char *at = logged; *at; at++)       \
            lines += *at == '\n';                      \
        lines;                                         \
    })

static void warn(int times)
{
    for (int i = 0; i < times; i++)
        log_warning("disk %d is full", i);
}

TEST(ten_warnings_of_a_kind_pass_each_minute)
{
    assert_int_equal(LINES_OF(warn(25)), 10);
    assert_int_equal(LINES_OF(log_warning("another kind")), 1);

    now_ns += NS_PER_MINUTE - 1;
    assert_int_equal(LINES_OF(warn(1)), 0);

    now_ns += 1;
    assert_int_equal(LINES_OF(warn(2)), 2);
    assert_string_equal(logged, "test: warning: disk 0 is full (16 more like this were not shown)\n"
                                "test: warning: disk 1 is full\n");
}

TEST(errors_are_never_held_back)
{
    assert_int_equal(LINES_OF(for (int i = 0; i < 25; i++) log_error("failed")), 25);
}

TEST(users_text_cannot_forge_a_line)
{
    assert_int_equal(LINES_OF(log_info("%s", "a\nb\x1b")), 1);
    assert_string_equal(logged, "test: a\\x0ab\\x1b\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_warnings_of_a_kind_pass_each_minute),
        cmocka_unit_test(errors_are_never_held_back),
        cmocka_unit_test(users_text_cannot_forge_a_line),
    };

    log_set_program("test");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
