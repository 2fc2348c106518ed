#include <stdlib.h>

#include "common/prometheus.h"
#include "tests/unit/checks.h"

TEST(a_label_is_printable_and_no_two_names_share_one)
{
    static const struct metric metric = {.name = "m", .labels = {"user"}};
    static const char *const cases[][2] = {
        {"a\x1b[2J\r\t\x7f", "m{user=\"a\\\\x1b[2J\\\\x0d\\\\x09\\\\x7f\"} 1\n"},
        {"a\\x1b", "m{user=\"a\\\\x5cx1b\"} 1\n"},
        {"\u00e9\xff\xc2\x9b", "m{user=\"\u00e9\\\\xff\\\\xc2\\\\x9b\"} 1\n"},
        {"CORP\\xavier \"x\"\n\\", "m{user=\"CORP\\\\xavier \\\"x\\\"\\n\\\\\"} 1\n"},
        {NULL, "m{user=\"\"} 1\n"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *page;
        size_t size;
        FILE *out = open_memstream(&page, &size);

        prometheus_write_sample(out, &metric, LABELS(cases[i][0]), 1);
        fclose(out);
        assert_string_equal(page, cases[i][1]);
        free(page);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_is_printable_and_no_two_names_share_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
