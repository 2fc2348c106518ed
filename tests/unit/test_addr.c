#include "common/addr.h"
#include "tests/unit/checks.h"

static struct error err;

TEST(endpoints_have_one_printed_form)
{
    static const char *const cases[][2] = {{"10.2.0.7:40112", "10.2.0.7:40112"},
                                           {"[FD00:0002:0:0::0007]:0", "[fd00:2::7]:0"},
                                           {"[::ffff:10.2.0.7]:65535", "10.2.0.7:65535"},
                                           {"[fe80::1%eth0]:22", "[fe80::1]:22"}};
    char text[ENDPOINT_TEXT_SIZE];
    struct addr addr;
    uint16_t port;

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(endpoint_parse(cases[i][0], &addr, &port, &err), 0);
        assert_string_equal(endpoint_format(&addr, port, text), cases[i][1]);
    }
}

TEST(wrong_or_ambiguous_endpoints_are_refused)
{
    static const char *const cases[] = {
        "",           "10.2.0.7",  "10.2.0.7:",   "10.2.0.7:65536", "10.2.0.256:1", "10.02.0.7:1",
        "fd00::7:80", "[fd00::7]", "[fd00::7:80", "1.2.3.4.5:6"};
    struct addr addr;
    uint16_t port;

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(endpoint_parse(cases[i], &addr, &port, &err), -1);
}

TEST(prefixes_keep_to_their_family_and_length)
{
    struct prefix prefix;
    struct addr addr;

    assert_int_equal(addr_parse("10.1.127.255", &addr, &err), 0);
    assert_int_equal(prefix_parse("10.1.0.0/17", &prefix, &err), 0);
    assert_true(prefix_contains(&prefix, &addr));
    assert_int_equal(prefix_parse("10.1.0.0/18", &prefix, &err), 0);
    assert_false(prefix_contains(&prefix, &addr));
    assert_int_equal(prefix_parse("::/0", &prefix, &err), 0);
    assert_false(prefix_contains(&prefix, &addr));
    assert_int_equal(prefix_parse("10.0.0.0/33", &prefix, &err), -1);
    assert_int_equal(prefix_parse("10.1.0.5/16", &prefix, &err), -1);
    assert_contains(err.message, "10.1.0.0/16");
}

TEST(protocols_go_by_name_or_number)
{
    uint8_t proto;

    assert_int_equal(protocol_parse("UDP", &proto, &err), 0);
    assert_int_equal(proto, 17);
    assert_int_equal(protocol_parse("253", &proto, &err), 0);
    assert_null(protocol_name(proto));
    assert_int_equal(protocol_parse("256", &proto, &err), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(endpoints_have_one_printed_form),
        cmocka_unit_test(wrong_or_ambiguous_endpoints_are_refused),
        cmocka_unit_test(prefixes_keep_to_their_family_and_length),
        cmocka_unit_test(protocols_go_by_name_or_number),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
