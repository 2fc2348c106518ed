#include "common/names.h"
#include "common/text.h"
#include "tests/unit/checks.h"

TEST(ids_and_text_survive_growth)
{
    struct names *names = names_new();
    const char *first = names_text(names, names_add(names, "user1"));
    char text[32];

    for (unsigned i = 0; i < 20000; i++) {
        snprintf(text, sizeof text, "user%u", i % 10000 + 1);
        assert_int_equal(names_add(names, text), i % 10000 + 1);
    }
    assert_ptr_equal(names_text(names, 1), first);
    assert_int_equal(names_add(names, ""), NAME_NONE);
    assert_string_equal(names_text(names, names_add_sized(names, "a\xff\0", 3)), "a\ufffd\ufffd");
    assert_int_equal(names_add(names, "a\xc0\x80"), 10001);
    names_free(names);
}

TEST(printable_text_has_no_control_characters)
{
    char *text = text_printable("\x1b[2J\xc2\x9b\u00e9\xff");

    assert_string_equal(text, "\\x1b[2J\\xc2\\x9b\u00e9\\xff");
    assert_int_equal(text_width("a\u65e5e\u0301"), 4);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ids_and_text_survive_growth),
        cmocka_unit_test(printable_text_has_no_control_characters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
