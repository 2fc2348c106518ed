/* A meter that is offered too much: frames faster than it counts, or more flows than it holds. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/memory.h"
#include "probe/meter/meter.h"
#include "tests/unit/recording.h"

enum {
    LARGE_FLOWS = 10,
    LARGE_PORT = 1000, /* the first of their client ports; the scan's is below */
    SOURCE_AT = 26,
    SOURCE_PORT_AT = 34,
    RING_FRAMES = 4096,
    RECEIVE_NS = 100, /* what the simulated loop spends on each frame, */
    METER_NS = 900,   /* and on each that it meters */
    EXACT_NS = RECEIVE_NS + METER_NS,
};

/* Ten large flows among a scan, in which every frame is a new flow. */
struct traffic {
    unsigned large_percent;
    uint32_t large_bytes;
    unsigned seed;
    uint32_t scanned;
    uint64_t offered_frames, offered_bytes[LARGE_FLOWS];
    uint8_t data[BURST_MAX][FRAME_HEADERS_MAX];
};

static struct packet next_frame(struct traffic *traffic, unsigned slot, int64_t time_ns)
{
    uint8_t *data = traffic->data[slot];
    const unsigned draw = (unsigned)rand_r(&traffic->seed), flow = draw / 100 % LARGE_FLOWS;
    const bool large = draw % 100 < traffic->large_percent;
    const uint32_t scanned = large ? 0 : traffic->scanned++;
    const uint32_t wire_bytes = large ? traffic->large_bytes : 60;

    if (!data[SOURCE_AT])
        frame_build(data,
                    (struct frame_plan){"10.1.0.1:1", "10.2.0.1:873", IPPROTO_TCP, ACK, 0, 0});
    put_be16(data + 16, wire_bytes - 14);
    put_be16(data + SOURCE_AT + 2, scanned);
    put_be16(data + SOURCE_PORT_AT, large ? LARGE_PORT + flow : 1 + (scanned >> 16));
    traffic->offered_frames++;
    traffic->offered_bytes[flow] += large ? wire_bytes : 0;
    return (struct packet){data, EPOCH_NS + time_ns, 54, wire_bytes};
}

static void send_frames(struct meter *meter, struct traffic *traffic, uint64_t count,
                        int64_t time_ns)
{
    struct burst burst = {.link_type = LINK_TYPE_ETHERNET};

    for (; count; count -= burst.count) {
        burst.count = (uint32_t)MIN_OF(count, BURST_MAX);
        for (unsigned i = 0; i < burst.count; i++)
            burst.packets[i] = next_frame(traffic, i, time_ns);
        meter_count(meter, &burst);
    }
}

/* The simulated clock stands still while the recorder's thread takes an interval table. */
static void tick(struct meter *meter, int64_t time_ns, unsigned backlog_percent)
{
    for (unsigned i = 0; i < meter->interval_table_count; i++)
        while (meter->tables[i].handed_over)
            usleep(100);
    meter_tick(meter, EPOCH_NS + time_ns, backlog_percent);
}

/* A source that is paced by a simulated clock, a bounded ring, and a loop that takes its time. */
struct loop {
    struct rig rig;
    struct traffic traffic;
    int64_t now_ns, arrived_until_ns;
    uint64_t ring_frames, waiting, dropped;
};

static void run_loop(struct loop *loop, int64_t duration_ms, int64_t gap_ns)
{
    struct meter *meter = loop->rig.meters[0];
    const uint32_t *one_in = meter->sampler.one_in;
    const double long_share =
        loop->traffic.large_bytes >= LONG_FRAME_BYTES ? loop->traffic.large_percent / 100.0 : 0;

    for (const int64_t end_ns = loop->now_ns + duration_ms * NS_PER_MS; loop->now_ns < end_ns;) {
        for (; loop->arrived_until_ns < loop->now_ns; loop->arrived_until_ns += gap_ns) {
            if (loop->waiting < loop->ring_frames) {
                loop->waiting++;
                continue;
            }
            next_frame(&loop->traffic, 0, loop->now_ns);
            loop->dropped++;
            recorder_add_loss(loop->rig.recorder, &(struct loss){.nic_frames = 1});
        }
        tick(meter, loop->now_ns, (unsigned)(100 * loop->waiting / loop->ring_frames));

        const uint64_t count = MIN_OF(loop->waiting, BURST_MAX);
        const double metered =
            long_share / one_in[FRAME_LONG] + (1 - long_share) / one_in[FRAME_SHORT];

        send_frames(meter, &loop->traffic, count, loop->now_ns);
        loop->waiting -= count;
        loop->now_ns +=
            count ? (int64_t)((double)count * (RECEIVE_NS + METER_NS * metered)) : 20000;
    }
}

static struct loop start_loop(struct recording *recording, uint64_t ring_frames,
                              unsigned large_percent, uint32_t large_bytes)
{
    recording->settings.has_seed = true;
    recording->settings.interval_ns = NS_PER_SECOND;
    return (struct loop){
        .rig = rig_start(recording, CLOCK_OF_WALL, 1),
        .traffic = {.large_percent = large_percent, .large_bytes = large_bytes},
        .ring_frames = ring_frames,
    };
}

struct outcome {
    uint64_t frames, bytes, dropped, overflow_bytes, flow_rows;
    uint32_t sample_max;
    struct volume rows, large[LARGE_FLOWS];
};

/* Of the intervals that start in a span of seconds. */
static struct outcome sum_up(const struct recording *recording, int64_t from, int64_t until)
{
    struct outcome sum = {0};

    for (size_t i = 0; i < recording->count; i++) {
        const struct recorded_batch *batch = &recording->batches[i];
        const int64_t second = (batch->header.start_ns - EPOCH_NS) / NS_PER_SECOND;
        const struct volume rows = recorded_rows(batch);

        if (second < from || second >= until)
            continue;
        sum.frames += batch->header.frames;
        sum.bytes += batch->header.bytes;
        sum.dropped += loss_frames(&batch->header.loss);
        sum.flow_rows += batch->flow_count;
        sum.sample_max = MAX_OF(sum.sample_max, batch->header.sample_max);
        volume_add(&sum.rows, &rows);
        for (size_t row = 0; row < batch->tally_count; row++)
            if (batch->tallies[row].kind == TALLY_OVERFLOW)
                sum.overflow_bytes += batch->tallies[row].volume.bytes;
        for (size_t side = 0; side < 2 * batch->flow_count; side++) {
            const struct flow *flow = &batch->flows[side / 2];
            const unsigned large = flow->port[side % 2] - (unsigned)LARGE_PORT;

            if (large < LARGE_FLOWS)
                volume_add(&sum.large[large], &flow->side[side % 2].volume);
        }
    }
    return sum;
}

static void assert_large_flows_within(const struct outcome *outcome, const struct traffic *traffic,
                                      double part)
{
    for (unsigned i = 0; i < LARGE_FLOWS; i++) {
        const double truth = (double)traffic->offered_bytes[i];

        assert_in_range(outcome->large[i].bytes, truth * (1 - part), truth * (1 + part));
    }
}

static void assert_rows_estimate_the_total(const struct outcome *outcome)
{
    assert_true(fabs((double)outcome->rows.bytes - (double)outcome->bytes) <=
                4 * sqrt(outcome->rows.variance));
}

static void offer_twice_too_much(struct recording *recording, unsigned large_percent,
                                 uint32_t large_bytes)
{
    recording->settings.max_flows = 4096;

    struct loop loop = start_loop(recording, RING_FRAMES, large_percent, large_bytes);

    run_loop(&loop, 3000, EXACT_NS / 2);
    loop.traffic.large_percent = 100;
    run_loop(&loop, 5000, EXACT_NS * 100);
    rig_finish(&loop.rig);

    const struct outcome all = sum_up(recording, 0, 9);

    assert_int_equal(all.frames + all.dropped, loop.traffic.offered_frames);
    assert_int_equal(all.dropped, loop.dropped);
    assert_large_flows_within(&all, &loop.traffic, 0.02);
    assert_rows_estimate_the_total(&all);
    assert_in_range(sum_up(recording, 0, 1).sample_max, 2, GOVERNOR_ONE_IN_MAX / 4);
    assert_int_equal(sum_up(recording, 7, 8).sample_max, 1);
}

static void twice_too_many_short_frames_are_sampled_for_a_while(void **state)
{
    offer_twice_too_much(*state, 100, 60);
}

static void twice_too_many_long_frames_are_sampled_for_a_while(void **state)
{
    offer_twice_too_much(*state, 100, 1500);
}

static void a_scan_at_twice_the_rate_leaves_large_flows_their_bytes(void **state)
{
    offer_twice_too_much(*state, 5, 1500);
}

static void hiccups_that_the_ring_absorbs_leave_the_count_exact(void **state)
{
    static const uint64_t rings[] = {RING_FRAMES, 190000};
    struct recording *recording = *state;

    for (size_t i = 0; i < COUNT_OF(rings); i++) {
        struct loop loop = start_loop(recording, rings[i], 100, 1500);
        const int64_t gap_ns = EXACT_NS * 5 / 4, hiccup_ns = gap_ns * (int64_t)rings[i] * 95 / 100;

        for (unsigned hiccup = 0; hiccup < 3; hiccup++) {
            loop.now_ns += hiccup_ns;
            run_loop(&loop, 5 * hiccup_ns / NS_PER_MS, gap_ns);
        }
        rig_finish(&loop.rig);
    }
    assert_int_equal(sum_up(recording, 0, 99).dropped, 0);
    assert_int_equal(sum_up(recording, 0, 99).sample_max, 1);
}

/* In each interval the scan has filled the table before a large flow's first frame. */
static void scan(struct recording *recording, enum meter_clock clock, struct traffic *traffic,
                 int64_t intervals)
{
    const uint64_t limit = recording->settings.max_flows;
    struct rig rig = rig_start(recording, clock, 1);

    for (int64_t time_ns = 0; time_ns < intervals * INTERVAL_NS; time_ns += INTERVAL_NS) {
        if (clock == CLOCK_OF_WALL)
            tick(rig.meters[0], time_ns, 0);
        traffic->large_percent = 0;
        send_frames(rig.meters[0], traffic, 2 * limit, time_ns);
        traffic->large_percent = 5;
        send_frames(rig.meters[0], traffic, 9 * limit, time_ns);
    }
    rig_finish(&rig);
}

static void a_replayed_scan_loses_detail_but_no_byte_and_no_large_flow(void **state)
{
    struct recording *recording = *state;
    struct traffic traffic = {.large_bytes = 200};

    scan(recording, CLOCK_OF_PACKETS, &traffic, 3);

    const struct outcome all = sum_up(recording, 0, 99);

    assert_int_equal(all.frames, traffic.offered_frames);
    assert_int_equal(all.rows.bytes, all.bytes);
    assert_int_equal(all.sample_max, 1);
    assert_int_equal(all.flow_rows, 3 * (recording->settings.max_flows + LARGE_FLOWS));
    assert_large_flows_within(&all, &traffic, 0.005);
}

static void ten_million_new_flows_meet_a_table_of_one_million(void **state)
{
    struct recording *recording = *state;
    struct traffic traffic = {.large_bytes = 1500};

    recording->settings.max_flows = 1000000;
    scan(recording, CLOCK_OF_WALL, &traffic, 1);

    const struct outcome all = sum_up(recording, 0, 99);

    assert_true(traffic.scanned > 10000000);
    assert_int_equal(all.frames, traffic.offered_frames);
    assert_int_equal(all.rows.bytes, all.bytes);
    assert_int_equal(all.flow_rows, 1000000 + LARGE_FLOWS);
    assert_large_flows_within(&all, &traffic, 0);
}

static void a_live_scan_is_sampled_until_it_fits(void **state)
{
    struct recording *recording = *state;
    struct traffic traffic = {.large_bytes = 1500};

    recording->settings.has_seed = true;
    scan(recording, CLOCK_OF_WALL, &traffic, 4);

    const struct outcome all = sum_up(recording, 0, 99), last = sum_up(recording, 30, 40);

    assert_int_equal(last.sample_max, 16);
    assert_int_equal(last.overflow_bytes, 0);
    assert_rows_estimate_the_total(&last);
    assert_large_flows_within(&all, &traffic, 0.002);
}

static void middling_flows_cannot_spend_the_reserve(void **state)
{
    struct reserve reserve;

    (void)state;
    reserve_init(&reserve, METER_FLOWS_DEFAULT);
    for (uint32_t flow = 1; flow < 1000000; flow++)
        for (unsigned i = 0; i < 4 && !reserve_grants(&reserve, flow * 2654435761U, 1500);)
            i++;
    assert_in_range(reserve.spent, 1, reserve.size / 4);

    unsigned refused = 0;

    while (refused < 100 && !reserve_grants(&reserve, 0, 1500))
        refused++;
    assert_in_range(refused, 1, 20);
    reserve_destroy(&reserve);
}

/* Flows of 20 frames, of which only the first few are drawn for. */
static void sampling_new_flows_is_unbiased_and_knows_its_variance(void **state)
{
    enum { FLOWS = 20000, FRAMES = 20, FLOW_BYTES = FRAMES * 60 };
    struct recording *recording = *state;
    struct traffic traffic = {0};

    recording->settings.has_seed = true;

    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 1);

    tick(rig.meters[0], 0, 0);
    send_frames(rig.meters[0], &traffic, recording->settings.max_flows, 0);
    tick(rig.meters[0], INTERVAL_NS, 0);
    for (unsigned i = 0; i < FRAMES; i++) {
        traffic.scanned = 0;
        send_frames(rig.meters[0], &traffic, FLOWS, INTERVAL_NS);
    }
    rig_finish(&rig);

    const struct recorded_batch *batch = &recording->batches[1];
    const struct outcome outcome = sum_up(recording, 10, 20);
    double squares = (double)(FLOWS - batch->flow_count) * FLOW_BYTES * FLOW_BYTES;

    for (const struct flow *flow = batch->flows; flow < batch->flows + batch->flow_count; flow++)
        squares +=
            pow((double)(flow->side[0].volume.bytes + flow->side[1].volume.bytes) - FLOW_BYTES, 2);
    assert_int_equal(outcome.sample_max, 4);
    assert_rows_estimate_the_total(&outcome);
    assert_float_equal(squares / outcome.rows.variance, 1, 0.1);
}

static void stall_the_disk(struct recording *recording, int64_t intervals)
{
    struct traffic traffic = {0};
    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 1);

    recording->stalls = true;
    for (int64_t i = 0; i < intervals; i++) {
        tick(rig.meters[0], i * INTERVAL_NS, 0);
        send_frames(rig.meters[0], &traffic, 100, i * INTERVAL_NS);
    }
    recording->stalls = false;
    rig_finish(&rig);
    for (size_t i = 0; i < recording->count; i++)
        assert_int_equal(recording->batches[i].header.frames, 100);
}

static void a_stalled_disk_leaves_each_frame_in_its_interval(void **state)
{
    stall_the_disk(*state, 10);
    assert_recorded_frames(*state, 1000);
}

static void what_cannot_wait_for_the_disk_is_a_gap(void **state)
{
    struct recording *recording = *state;
    uint64_t lost = 0;

    recording->settings.max_unwritten_bytes = 1;
    stall_the_disk(recording, 10);
    for (size_t i = 0; i < recording->count; i++)
        lost += recording->batches[i].header.loss.batches;
    assert_in_range(lost, 5, 8);
    assert_int_equal(recording->count + lost, 10);
    assert_int_equal(recording->batches[recording->count - 1].header.sequence, 9);
}

static void a_live_run_fails_if_its_last_write_does(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 1);
    struct error err;

    recording->fails = true;
    tick(rig.meters[0], 0, 0);
    meter_close(rig.meters[0]);
    assert_int_equal(recorder_finish(rig.recorder, &err), -1);
    assert_non_null(strstr(err.message, "the disk is full"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(twice_too_many_short_frames_are_sampled_for_a_while),
        RECORDING_TEST(twice_too_many_long_frames_are_sampled_for_a_while),
        RECORDING_TEST(a_scan_at_twice_the_rate_leaves_large_flows_their_bytes),
        RECORDING_TEST(hiccups_that_the_ring_absorbs_leave_the_count_exact),
        RECORDING_TEST(a_replayed_scan_loses_detail_but_no_byte_and_no_large_flow),
        RECORDING_TEST(ten_million_new_flows_meet_a_table_of_one_million),
        RECORDING_TEST(a_live_scan_is_sampled_until_it_fits),
        cmocka_unit_test(middling_flows_cannot_spend_the_reserve),
        RECORDING_TEST(sampling_new_flows_is_unbiased_and_knows_its_variance),
        RECORDING_TEST(a_stalled_disk_leaves_each_frame_in_its_interval),
        RECORDING_TEST(what_cannot_wait_for_the_disk_is_a_gap),
        RECORDING_TEST(a_live_run_fails_if_its_last_write_does),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
