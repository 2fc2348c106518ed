#include "decoder/collector/schedule.h"
#include "tests/unit/checks.h"

#define START (20514 * NS_PER_DAY)

enum { NO_SOURCE = -1000 };

static struct schedule schedule;
static struct span_set pending, earlier;
static int64_t slot_s, cost_ns;
static bool fails;

static struct span seconds(int64_t from, int64_t to)
{
    return (struct span){START + from * NS_PER_SECOND, START + to * NS_PER_SECOND};
}

static void arrive(int64_t from, int64_t to)
{
    span_set_add(&pending, seconds(from, to));
}

static int64_t seconds_in(const struct span_set *set)
{
    return span_set_overlap(set, ALL_TIME) / NS_PER_SECOND;
}

/* Does to the period what a join would. A writer needs a store, so a token stands for it. */
static void pretend_to_join(struct join_job *job)
{
    struct period *period = job->period;
    const bool goes_on = !fails && job->piece.end_ns < period->minutes.end_ns;

    assert_int_equal(job->piece.start_ns, period->joined_until_ns ?: period->minutes.start_ns);
    job->state = fails ? JOB_FAILED : JOB_DONE;
    period->joined_until_ns = job->piece.end_ns;
    period->cost_ns += cost_ns;
    period->writer = goes_on ? (struct writer *)&schedule : NULL;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's name */
void __wrap_writer_free(struct writer *writer);

void __wrap_writer_free(struct writer *writer)
{
    (void)writer;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct join_job jobs[COUNT_OF(schedule.recent)];

/* One round. Gives the pieces that it joined, in seconds: "50-60 60-70". */
static const char *run(int64_t now_s, int64_t sent_until_s)
{
    static char text[128];
    const struct present present = {seconds(now_s, 0).start_ns,
                                    sent_until_s == NO_SOURCE ? TIME_MAX
                                                              : seconds(sent_until_s, 0).start_ns,
                                    slot_s * NS_PER_SECOND};
    int length = 0;

    earlier.count = 0;
    span_set_add_all(&earlier, &pending);

    const size_t count = schedule_recent(&schedule, present, &earlier, jobs);

    text[0] = '\0';
    for (struct join_job *job = jobs; job < jobs + count; job++) {
        pretend_to_join(job);
        if (!fails)
            span_set_remove(&pending, job->settles);
        schedule_note(&schedule, job, present.now_ns);
        length += snprintf(text + length, sizeof text - (size_t)length, "%s%d-%d",
                           length ? " " : "", (int)((job->piece.start_ns - START) / NS_PER_SECOND),
                           (int)((job->piece.end_ns - START) / NS_PER_SECOND));
    }
    return text;
}

static int reset(void **state)
{
    (void)state;
    schedule = (struct schedule){0};
    span_set_release(&pending);
    span_set_release(&earlier);
    slot_s = 10;
    cost_ns = 0;
    fails = false;
    return 0;
}

TEST(an_interval_waits_for_its_sources_but_only_briefly)
{
    arrive(0, 10);
    assert_string_equal(run(11, 0), "");
    assert_string_equal(run(12, 10), "0-10");
    arrive(10, 20);
    assert_string_equal(run(34, 10), "");
    assert_string_equal(run(35, 10), "10-20");
    assert_string_equal(run(36, 10), "");
}

TEST(a_minute_is_finished_though_its_sources_fall_silent)
{
    arrive(0, 10);
    assert_string_equal(run(11, 10), "0-10");
    assert_string_equal(run(65, 10), "");
    assert_string_equal(run(75, 10), "10-60");
    arrive(60, 65);
    assert_string_equal(run(76, NO_SOURCE), "60-120");
}

TEST(late_data_gathers_by_what_the_minute_cost)
{
    cost_ns = NS_PER_SECOND;
    arrive(0, 20);
    assert_string_equal(run(21, 20), "0-20");
    arrive(0, 10);
    assert_string_equal(run(40, 20), "");
    assert_string_equal(run(41, 20), "0-20");
    assert_int_equal(seconds_in(&pending), 0);
}

TEST(a_first_piece_undoes_the_rest_of_its_minute)
{
    arrive(0, 10);
    assert_string_equal(run(21, 20), "0-20");
    assert_memory_equal(&jobs->undoes, (struct span[]){seconds(20, 60)}, sizeof(struct span));
    arrive(20, 30);
    assert_string_equal(run(31, 30), "20-30");
    assert_int_equal(span_length(jobs->undoes), 0);
}

TEST(a_minute_starts_again_after_a_failure)
{
    arrive(0, 10);
    assert_string_equal(run(11, 10), "0-10");
    arrive(10, 20);
    fails = true;
    assert_string_equal(run(21, 20), "10-20");
    fails = false;
    assert_string_equal(run(23, 20), "0-20");
}

TEST(a_minute_that_a_stall_left_unfinished_is_earlier_time)
{
    arrive(0, 10);
    assert_string_equal(run(11, 10), "0-10");
    assert_string_equal(run(500, NO_SOURCE), "");
    assert_memory_equal(earlier.spans, (struct span[]){seconds(0, 60)}, sizeof(struct span));
}

TEST(time_long_past_or_far_ahead_does_not_wait)
{
    arrive(-600, -590);
    arrive(600, 610);
    arrive(60, 70);
    assert_string_equal(run(1, 0), "");
    assert_int_equal(seconds_in(&earlier), 20);
}

TEST(any_interval_is_joined_once_and_at_once)
{
    static const int64_t slots_s[] = {1, 7, 10, 60, 90, 300};

    for (size_t i = 0; i < COUNT_OF(slots_s); i++) {
        struct span_set joined = {0};

        reset(NULL);
        slot_s = slots_s[i];
        for (int64_t now_s = 1; now_s <= 1800; now_s++) {
            const int64_t sent_s = now_s - (START / NS_PER_SECOND + now_s) % slot_s;

            if (sent_s == now_s)
                arrive(MAX_OF(now_s - slot_s, 0), now_s);
            memset(jobs, 0, sizeof jobs);
            run(now_s, sent_s);
            for (size_t k = 0; k < COUNT_OF(jobs); k++) {
                assert_int_equal(span_set_overlap(&joined, jobs[k].piece), 0);
                span_set_add(&joined, jobs[k].piece);
            }
            span_set_add_all(&joined, &earlier);
            span_set_remove_all(&pending, &earlier);
            assert_int_equal(seconds_in(&pending), 0);
            assert_int_equal(span_set_overlap(&joined, seconds(0, sent_s)),
                             MAX_OF(sent_s, 0) * NS_PER_SECOND);
        }
        span_set_release(&joined);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_interval_waits_for_its_sources_but_only_briefly, reset),
        cmocka_unit_test_setup(a_minute_is_finished_though_its_sources_fall_silent, reset),
        cmocka_unit_test_setup(late_data_gathers_by_what_the_minute_cost, reset),
        cmocka_unit_test_setup(a_first_piece_undoes_the_rest_of_its_minute, reset),
        cmocka_unit_test_setup(a_minute_starts_again_after_a_failure, reset),
        cmocka_unit_test_setup(a_minute_that_a_stall_left_unfinished_is_earlier_time, reset),
        cmocka_unit_test_setup(time_long_past_or_far_ahead_does_not_wait, reset),
        cmocka_unit_test_setup(any_interval_is_joined_once_and_at_once, reset),
    };

    return cmocka_run_group_tests(tests, NULL, reset);
}
