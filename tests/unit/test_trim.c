#include "decoder/store/trim.h"
#include "tests/unit/checks.h"

static struct names *names;
static struct rollup rows;

static name_id numbered(const char *stem, int number)
{
    char text[32];

    snprintf(text, sizeof text, "%s%04d", stem, number);
    return names_add(names, text);
}

static void add(int64_t time_ns, int user, enum mover_role role, int host, uint64_t bytes)
{
    struct fact fact = fact_of_interval(names_add(names, "ny-wan"), time_ns);

    fact.role = role;
    fact.share.user = numbered("user", user);
    fact.share.host = role == MOVER_WHOLE ? NAME_NONE : numbered("host", host);
    fact.share.volume.bytes = bytes;
    rollup_add(&rows, &fact);
}

struct kept {
    size_t rows;
    uint64_t bytes;
};

/* Of one user, or with -1 of all. */
static struct kept kept(int user, enum mover_role role)
{
    struct fact fact = fact_of_interval(NAME_NONE, 0);
    struct kept sum = {0};

    for (size_t i = 0; i < rows.rows.count; i++) {
        rollup_get(&rows, i, &fact);
        if (fact.role == role && (user < 0 || fact.share.user == numbered("user", user))) {
            sum.rows++;
            sum.bytes += fact.share.volume.bytes;
        }
    }
    return sum;
}

static void trim(void)
{
    trim_rows(SHAPE_MOVERS, &rows, &rows, names);
}

static int set_up(void **state)
{
    (void)state;
    names = names_new();
    rollup_init(&rows, shape_columns(SHAPE_MOVERS), 0);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    rollup_release(&rows);
    names_free(names);
    return 0;
}

TEST(keeps_the_largest_of_each_interval)
{
    add(0, 0, MOVER_WHOLE, 0, 1000000000);
    for (int user = 1; user <= 500; user++) {
        add(0, user, MOVER_WHOLE, 0, (uint64_t)user);
        add(0, user, MOVER_HOST, user, (uint64_t)user);
    }
    add(10 * NS_PER_SECOND, 1, MOVER_WHOLE, 0, 1);
    trim();
    assert_int_equal(kept(-1, MOVER_WHOLE).rows, 32 + 1);
    assert_int_equal(kept(470, MOVER_WHOLE).bytes, 470);
    assert_int_equal(kept(469, MOVER_WHOLE).rows, 0);
    assert_int_equal(kept(1, MOVER_WHOLE).rows, 1);

    /* Among so many, a small one's list of hosts would be too short. */
    assert_int_equal(kept(-1, MOVER_HOST).rows, 0);
}

TEST(keeps_all_that_have_a_thousandth)
{
    for (int user = 0; user < 5000; user++)
        add(0, user, MOVER_WHOLE, 0, user < 900 ? 1000 : 1);
    trim();
    assert_int_equal(kept(-1, MOVER_WHOLE).rows, 900);
    assert_int_equal(kept(-1, MOVER_WHOLE).bytes, 900000);
}

TEST(a_mover_keeps_its_busiest_hosts_by_its_size)
{
    add(0, 0, MOVER_WHOLE, 0, 1000000000);
    add(0, 1, MOVER_WHOLE, 0, 500500);
    for (int host = 1; host <= 1000; host++) {
        add(0, 0, MOVER_HOST, host, 1000000);
        add(0, 1, MOVER_HOST, host, (uint64_t)host);
    }

    /* The present minute is trimmed at each of its commits. */
    for (int round = 0; round < 2; round++) {
        trim();
        assert_int_equal(kept(0, MOVER_HOST).rows, 1000);
        assert_int_equal(kept(1, MOVER_HOST).rows, 256);
        assert_int_equal(kept(1, MOVER_HOST).bytes, (745 + 1000) * 256 / 2);
        assert_int_equal(kept(1, MOVER_WHOLE).bytes, 500500);
    }
}

TEST(a_tie_goes_by_name_and_not_by_arrival)
{
    for (int user = 1999; user >= 0; user--)
        add(0, user, MOVER_WHOLE, 0, 1);
    trim();
    assert_int_equal(rows.rows.count, 32);
    for (int user = 0; user < 32; user++)
        assert_int_equal(kept(user, MOVER_WHOLE).rows, 1);
}

TEST(totals_of_users_are_never_trimmed)
{
    rollup_release(&rows);
    rollup_init(&rows, shape_columns(SHAPE_USERS), 0);
    for (int user = 0; user < 2000; user++)
        add(0, user, MOVER_WHOLE, 0, 1);
    trim_rows(SHAPE_USERS, &rows, &rows, names);
    assert_int_equal(kept(-1, MOVER_WHOLE).bytes, 2000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(keeps_the_largest_of_each_interval, set_up, tear_down),
        cmocka_unit_test_setup_teardown(keeps_all_that_have_a_thousandth, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_mover_keeps_its_busiest_hosts_by_its_size, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_tie_goes_by_name_and_not_by_arrival, set_up, tear_down),
        cmocka_unit_test_setup_teardown(totals_of_users_are_never_trimmed, set_up, tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
