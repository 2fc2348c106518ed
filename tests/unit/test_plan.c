#include "decoder/store/plan.h"
#include "tests/unit/checks.h"

#define START (20514 * NS_PER_DAY)

enum { MINUTES = 2 * 1440, COMMITS_MAX = 2 * MINUTES };

static struct commit items[COMMITS_MAX];
static struct commit_list commits = {items, 0};
static bool stale[COMMITS_MAX];

static struct span minutes(int64_t from, int64_t to)
{
    return (struct span){START + from * NS_PER_MINUTE, START + to * NS_PER_MINUTE};
}

/* Two days in which every period is whole and fresh. Coarser shapes have fewer rows. */
static void fill_store(void)
{
    commits.count = 0;
    memset(stale, 0, sizeof stale);
    for (enum unit unit = 0; unit < UNIT_COUNT; unit++) {
        for (int64_t at_ns = START; at_ns < minutes(0, MINUTES).end_ns; at_ns += unit_ns(unit)) {
            struct commit *it = &items[commits.count];

            *it =
                (struct commit){unit, at_ns / NS_PER_SECOND, .version = (int64_t)commits.count + 1,
                                .shapes = unit_shapes(unit) & ~SHAPE(SHAPE_FLOWS)};
            if (unit != UNIT_MINUTE)
                it->source = commits_source(commits_within(&commits, UNIT_MINUTE, commit_span(it)));
            for (enum shape shape = 0; shape < SHAPE_COUNT; shape++)
                it->rows[shape] = it->shapes & SHAPE(shape) ? 100 - shape : 0;
            commits.count++;
        }
    }
}

static void join_again(size_t minute)
{
    items[minute].version += COMMITS_MAX;
    for (size_t i = MINUTES; i < commits.count; i++)
        stale[i] |= span_overlap(commit_span(&items[i]), commit_span(&items[minute])) > 0;
}

static void expire(size_t from, size_t to)
{
    for (size_t i = 0; i < commits.count; i++)
        if (unit_ns((enum unit)items[i].unit) < NS_PER_HOUR &&
            span_overlap(commit_span(&items[i]), minutes((int64_t)from, (int64_t)to)))
            items[i].state = COMMIT_NOTES_ONLY;
}

/* "1 day, 2 hour, 0 five, 3 minute, 60 s left" */
static const char *outline(struct plan_need need, struct span range)
{
    static char text[128];
    struct span_set wanted = {0};
    struct plan plan = {0};
    int counts[UNIT_COUNT] = {0};

    need.longest_ns = need.longest_ns ?: TIME_MAX;
    span_set_add(&wanted, range);
    plan_add(&plan, &commits, &need, &wanted);
    for (size_t i = 0; i < plan.count; i++)
        counts[plan.steps[i].commit->unit]++;
    snprintf(text, sizeof text, "%d day, %d hour, %d five, %d minute, %d s left", counts[UNIT_DAY],
             counts[UNIT_HOUR], counts[UNIT_FIVE_MINUTES], counts[UNIT_MINUTE],
             (int)(span_set_overlap(&wanted, ALL_TIME) / NS_PER_SECOND));
    plan_release(&plan);
    span_set_release(&wanted);
    return text;
}

#define BY(member) ((struct plan_need){FACT_SHARE, .columns = SHARE_COLUMN(member)})

TEST(takes_the_longest_periods_that_have_the_columns)
{
    const struct span range = minutes(0, 1440 + 127);

    fill_store();
    assert_string_equal(outline(BY(user), range), "1 day, 2 hour, 1 five, 2 minute, 0 s left");
    assert_string_equal(outline(BY(host), range), "0 day, 26 hour, 0 five, 7 minute, 0 s left");
    assert_string_equal(outline(BY(sport), minutes(0, 2)),
                        "0 day, 0 hour, 0 five, 0 minute, 120 s left");
}

TEST(only_rows_of_intervals_answer_for_part_of_a_minute)
{
    const struct span range = {START + 20 * NS_PER_SECOND, START + 2 * NS_PER_MINUTE};

    fill_store();
    assert_string_equal(outline(BY(user), range), "0 day, 0 hour, 0 five, 2 minute, 0 s left");
    assert_string_equal(outline(BY(host), range), "0 day, 0 hour, 0 five, 1 minute, 40 s left");
}

TEST(a_minute_that_is_joined_again_makes_its_periods_stale)
{
    fill_store();
    join_again(61);
    assert_string_equal(outline(BY(user), minutes(0, MINUTES)),
                        "1 day, 23 hour, 11 five, 5 minute, 0 s left");
}

TEST(an_hour_outlasts_its_minutes_and_lacks_later_ones)
{
    const struct commit *hour = &items[MINUTES];

    fill_store();
    expire(0, 60);
    assert_string_equal(outline(BY(host), minutes(0, 60)),
                        "0 day, 1 hour, 0 five, 0 minute, 0 s left");
    assert_string_equal(outline(BY(host), minutes(0, 30)),
                        "0 day, 0 hour, 0 five, 0 minute, 1800 s left");
    assert_false(commit_lacks_minutes(&commits, hour));
    join_again(40);
    items[40].state = COMMIT_WHOLE;
    assert_true(commit_lacks_minutes(&commits, hour));
}

TEST(expired_minutes_without_rows_do_not_keep_an_hour_fresh)
{
    fill_store();
    expire(0, 55);
    for (size_t i = 0; i < 55; i++)
        memset(items[i].rows, 0, sizeof items[i].rows);
    join_again(57);
    assert_string_equal(outline(BY(host), minutes(0, 60)),
                        "0 day, 0 hour, 0 five, 5 minute, 0 s left");
}

TEST(an_hour_takes_the_place_of_its_minutes)
{
    const struct plan_need need = {FACT_LOAD, .by_time = true, .longest_ns = TIME_MAX};
    struct span_set wanted = {0}, hours = {0};
    struct plan plan = {0};

    fill_store();
    expire(0, 20);
    span_set_add(&wanted, minutes(0, 61));
    plan_add(&plan, &commits, &need, &wanted);
    assert_int_equal(plan.count, 41);
    span_set_add(&wanted, minutes(0, 60));
    span_set_add_all(&hours, &wanted);
    plan_add_hours(&plan, &commits, &need, &wanted);
    plan_remove_minutes(&plan, &hours);
    assert_int_equal(wanted.count, 0);
    assert_int_equal(plan.count, 2);
    assert_ptr_equal(plan.steps[0].commit, &items[60]);
    assert_ptr_equal(plan.steps[1].commit, &items[MINUTES]);
    assert_int_equal(plan.rows, 2 * items[0].rows[SHAPE_LOADS]);
    plan_release(&plan);
    span_set_release(&wanted);
    span_set_release(&hours);
}

/* The property */

static int64_t random_time(void)
{
    static const int64_t grains[] = {10 * NS_PER_SECOND, NS_PER_MINUTE, NS_PER_HOUR, NS_PER_DAY};
    const int64_t grain_ns = grains[random_below(COUNT_OF(grains))];

    return START + grain_ns * (int64_t)random_below((uint64_t)(2 * NS_PER_DAY / grain_ns + 1));
}

static struct plan_need random_need(struct span_set *edges)
{
    static const int64_t step_seconds[] = {0, 10, 60, 90, 300, 420, 3600, 7200, 86400};
    const struct plan_need needs[] = {BY(user),
                                      BY(program),
                                      BY(host),
                                      BY(src),
                                      {.kind = FACT_LOAD},
                                      {.kind = FACT_TALLY},
                                      {.kind = FACT_MOVER}};
    struct plan_need need = needs[random_below(COUNT_OF(needs))];

    need.by_time = need.kind == FACT_LOAD || (need.kind == FACT_SHARE && random_below(2));
    need.step_ns = step_seconds[random_below(COUNT_OF(step_seconds))] * NS_PER_SECOND;
    need.longest_ns = random_below(4) ? TIME_MAX : unit_ns((enum unit)random_below(UNIT_COUNT));
    need.edges = edges;
    for (uint64_t left = random_below(3); left; left--)
        edges_add(edges, (struct span){random_time(), random_time()});
    return need;
}

/* Rows of intervals can be cut anywhere. A sum must lie whole in what is wanted, and in one step.
 */
static void check_step(struct plan_step step, const struct plan_need *need,
                       const struct span_set *wanted)
{
    const struct commit *commit = step.commit;
    const struct span span = commit_span(commit);
    const column_set kept = tier_columns((enum unit)commit->unit, step.shape);
    const enum fact_kind kind = shape_fact_kind(step.shape);

    assert_false(stale[commit - items]);
    assert_int_equal(commit->state, COMMIT_WHOLE);
    assert_true(commit->shapes & SHAPE(step.shape));
    assert_true(kind == need->kind || (kind == FACT_SHARE && need->kind == FACT_LOAD));
    assert_int_equal(need->columns & ~kept, 0);
    assert_true(span_length(span) <= need->longest_ns);
    if (kept & interval_columns())
        return;
    assert_int_equal(span_set_overlap(wanted, span), span_length(span));
    assert_int_equal(span_set_overlap(need->edges, (struct span){span.start_ns + 1, span.end_ns}),
                     0);
    if (need->by_time)
        assert_true(need->step_ns &&
                    span.start_ns / need->step_ns == (span.end_ns - 1) / need->step_ns);
}

static void check_plan(const struct plan_need *need, const struct span_set *wanted, int *units_used)
{
    struct span_set left = {0}, covered = {0};
    struct plan plan = {0};
    uint64_t rows = 0;

    span_set_add_all(&left, wanted);
    plan_add(&plan, &commits, need, &left);
    for (size_t i = 0; i < plan.count; i++) {
        const struct span span = commit_span(plan.steps[i].commit);

        check_step(plan.steps[i], need, wanted);
        assert_int_equal(span_set_overlap(&covered, span) + span_set_overlap(&left, span), 0);
        span_set_add_common(&covered, wanted, span);
        rows += plan.steps[i].commit->rows[plan.steps[i].shape];
        units_used[plan.steps[i].commit->unit]++;
    }
    assert_int_equal(plan.rows, rows);
    assert_int_equal(span_set_overlap(&covered, ALL_TIME) + span_set_overlap(&left, ALL_TIME),
                     span_set_overlap(wanted, ALL_TIME));

    /* Nothing is left that a minute's intervals could answer. */
    for (size_t i = 0; i < MINUTES && !(need->columns & ~shape_columns(SHAPE_USERS)); i++)
        assert_true(items[i].state != COMMIT_WHOLE ||
                    !span_set_overlap(&left, commit_span(&items[i])));
    plan_release(&plan);
    span_set_release(&left);
    span_set_release(&covered);
}

TEST(steps_cover_the_wanted_time_once_from_fresh_and_fine_periods)
{
    int units_used[UNIT_COUNT] = {0};

    for (int round = 0; round < 1000; round++) {
        const size_t expired = 60 * random_below(2) * random_below(30);
        struct span_set wanted = {0}, edges = {0};
        const struct plan_need need = random_need(&edges);

        fill_store();
        expire(0, expired);
        for (uint64_t left = random_below(4); left; left--)
            join_again(expired + random_below(MINUTES - expired));
        for (uint64_t left = random_below(100); left; left--)
            items[MINUTES + random_below(commits.count - MINUTES)].shapes &= random_next();
        for (uint64_t left = 1 + random_below(4); left; left--)
            span_set_add(&wanted, (struct span){random_time(), random_time()});
        check_plan(&need, &wanted, units_used);
        span_set_release(&wanted);
        span_set_release(&edges);
    }
    for (enum unit unit = 0; unit < UNIT_COUNT; unit++)
        assert_true(units_used[unit] > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_the_longest_periods_that_have_the_columns),
        cmocka_unit_test(only_rows_of_intervals_answer_for_part_of_a_minute),
        cmocka_unit_test(a_minute_that_is_joined_again_makes_its_periods_stale),
        cmocka_unit_test(an_hour_outlasts_its_minutes_and_lacks_later_ones),
        cmocka_unit_test(expired_minutes_without_rows_do_not_keep_an_hour_fresh),
        cmocka_unit_test(an_hour_takes_the_place_of_its_minutes),
        cmocka_unit_test(steps_cover_the_wanted_time_once_from_fresh_and_fine_periods),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
