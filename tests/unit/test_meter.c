/* What the meter makes of packets. test_meter_clock.c has what it makes of time. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/memory.h"
#include "tests/unit/recording.h"

static const struct frame_plan query = {"10.2.0.9:5000", "10.1.0.1:6000", IPPROTO_UDP, 0, 0, 0};

static struct frame_plan answer_to(struct frame_plan plan, uint8_t flags)
{
    return (struct frame_plan){plan.to, plan.from, plan.proto, flags, plan.vlan, plan.wire_bytes};
}

static void assert_client(const struct recorded_batch *batch, const char *client, uint8_t opening)
{
    char text[ENDPOINT_TEXT_SIZE];

    assert_int_equal(batch->flow_count, 1);
    assert_int_equal(batch->flows->opening, opening);
    assert_string_equal(endpoint_format(batch->flows->addr, batch->flows->port[0], text), client);
}

static void two_meters_give_one_row_with_the_client_first(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 2);
    const struct frame_plan syn = {"[fd00:2::7]:80", "[fd00:1::1]:999", IPPROTO_TCP, SYN, 12, 200};

    send_frame(rig.meters[0], 1500, syn);
    send_frame(rig.meters[1], 1501, answer_to(syn, SYN | ACK));
    send_frame(rig.meters[0], 9999, answer_to(syn, ACK));
    rig_finish(&rig);

    const struct recorded_batch *batch = recording->batches;
    const struct flow *flow = batch->flows;

    assert_int_equal(recording->count, 1);
    assert_recorded_frames(recording, 3);
    assert_client(batch, syn.from, OPENING_HANDSHAKE);
    assert_int_equal(flow->side[1].volume.bytes, 400);
    assert_int_equal(flow->side[1].volume.ip_bytes, 364);
    assert_int_equal(flow->side[1].first_ms, 1501);
    assert_int_equal(flow->side[1].last_ms, 9999);
    assert_int_equal(flow->side[0].tcp_flags, SYN);
    assert_int_equal(batch->paths[flow->path].vlan, 12);
    assert_string_equal(names_text(recording->names, batch->paths[flow->path].site[0]), "chi");
    assert_string_equal(names_text(recording->names, batch->header.site), "ny");
    assert_true(batch->header.last);
}

static void an_answer_names_the_client_for_later_intervals(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);
    const struct frame_plan data = {"10.1.0.1:22", "10.2.0.9:5000", IPPROTO_TCP, ACK, 0, 0};

    send_frame(rig.meters[0], 0, data);
    send_frame(rig.meters[0], 10000, answer_to(answer_to(data, 0), SYN | ACK));
    send_frame(rig.meters[0], 20000, data);
    rig_finish(&rig);
    assert_int_equal(recording->batches[0].flows->opening, OPENING_UNSEEN);
    assert_client(&recording->batches[1], data.to, OPENING_HANDSHAKE);
    assert_client(&recording->batches[2], data.to, OPENING_HANDSHAKE);
}

static void a_continuing_udp_flow_keeps_its_client(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);

    send_frame(rig.meters[0], 5, query);
    send_frame(rig.meters[0], 5, answer_to(query, 0));
    send_frame(rig.meters[0], 10000, answer_to(query, 0));
    rig_finish(&rig);
    assert_client(&recording->batches[0], query.from, OPENING_DATAGRAM);
    assert_client(&recording->batches[1], query.from, OPENING_DATAGRAM);
}

static void counters_do_not_wrap(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);
    uint8_t data[FRAME_HEADERS_MAX];
    struct burst burst = {BURST_MAX, LINK_TYPE_ETHERNET, {{0}}};

    for (unsigned i = 0; i < BURST_MAX; i++) {
        burst.packets[i] = frame_build(data, query);
        burst.packets[i].wire_bytes = 100000;
    }
    for (unsigned i = 0; i < 4000; i++) {
        if (i == 2000)
            for (unsigned j = 0; j < BURST_MAX; j++)
                burst.packets[j].wire_bytes = 100;
        meter_count(rig.meters[0], &burst);
    }
    rig_finish(&rig);
    assert_recorded_frames(recording, 256000);
    assert_int_equal(recorded_rows(recording->batches).bytes, UINT64_C(128000) * 100100);
    assert_int_equal(recorded_rows(recording->batches).ip_bytes, 256000 * 86);
}

static void a_full_table_keeps_bytes_by_site_and_local_flows_take_little_of_it(void **state)
{
    struct recording *recording = *state;

    recording->settings.max_flows = 8000;

    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);
    const char *const pairs[][2] = {
        {"192.0.2.1", "198.51.100.1:1"},
        {"10.2.0.1", "10.1.0.1:1"},
        {"[fd00:2::1]", "[fd00:1::1]:1"},
    };

    for (unsigned i = 0; i < 2 * 15000; i++) {
        const char *const *ends = pairs[i % 15000 / 5000];
        char from[ENDPOINT_TEXT_SIZE];

        snprintf(from, sizeof from, "%s:%u", ends[0], 1 + i % 5000);
        send_frame(rig.meters[0], 0, (struct frame_plan){from, ends[1], IPPROTO_UDP, 0, 0, 0});
    }
    rig_finish(&rig);

    const struct recorded_batch *batch = recording->batches;

    assert_recorded_frames(recording, 30000);
    assert_int_equal(batch->flow_count, 7000);
    for (size_t i = 0; i < batch->flow_count; i++)
        assert_int_equal(batch->flows[i].side[0].volume.packets, 2);
    assert_int_equal(batch->tally_count, 2);

    const struct tally *overflow = &batch->tallies[batch->tallies->kind == TALLY_LOCAL];

    assert_int_equal(overflow->kind, TALLY_OVERFLOW);
    assert_int_equal(overflow->volume.packets, 6000);
    assert_string_equal(names_text(recording->names, overflow->src_site), "chi");
    assert_string_equal(names_text(recording->names, overflow->dst_site), "ny");
}

static void every_ethertype_is_counted_and_the_first_are_named(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);
    uint8_t data[14] = {0};
    const struct burst burst = {1, LINK_TYPE_ETHERNET, {{data, EPOCH_NS, sizeof data, 60}}};
    size_t named = 0;

    for (uint32_t type = 0; type <= UINT16_MAX; type++) {
        put_be16(data + 12, type);
        meter_count(rig.meters[0], &burst);
    }
    rig_finish(&rig);
    assert_recorded_frames(recording, 65536);
    for (size_t i = 0; i < recording->batches->tally_count; i++)
        named += recording->batches->tallies[i].label != NAME_NONE;
    assert_int_equal(named, 240);
}

static void sampled_intervals_cover_the_truth_and_a_seed_repeats(void **state)
{
    enum { RUNS = 200, FRAMES = 2000 };
    struct recording *recording = *state;
    unsigned covered = 0;

    recording->settings.sample = 10;
    recording->settings.has_seed = true;
    for (unsigned run = 0; run <= RUNS; run++) {
        recording->settings.seed = run % RUNS;

        struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);
        struct frame_plan plan = query;

        /* Taking every tenth frame would see one size only. */
        for (unsigned i = 0; i < FRAMES; i++) {
            plan.wire_bytes = i % 2 ? 1500 : 100;
            send_frame(rig.meters[0], 0, plan);
        }
        rig_finish(&rig);

        const struct recorded_batch *batch = &recording->batches[run];
        const struct volume estimate = recorded_rows(batch);

        assert_int_equal(batch->header.bytes, FRAMES * 800);
        assert_int_equal(batch->header.sample_max, 10);
        assert_int_equal(batch->flows->opening, OPENING_UNSEEN);
        covered += fabs((double)estimate.bytes - FRAMES * 800) <= 1.96 * sqrt(estimate.variance);
    }
    assert_in_range(covered, 182, 198);
    assert_int_equal(recorded_rows(recording->batches).bytes,
                     recorded_rows(&recording->batches[RUNS]).bytes);
}

static void a_filter_is_checked_at_the_start_and_hides_frames(void **state)
{
    struct recording *recording = *state;
    struct error err;

    recording->settings.filter = "prot 5";
    assert_null(recorder_start(&recording->settings, CLOCK_OF_WALL, 1, recording->sink, &err));
    assert_non_null(strstr(err.message, "'prot 5'"));

    recording->settings.filter = "src port 5000";

    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);

    send_frame(rig.meters[0], 0, query);
    send_frame(rig.meters[0], 0, answer_to(query, 0));
    meter_count(rig.meters[0], &(struct burst){1, 147, {{(uint8_t[1]){0}, EPOCH_NS, 1, 1}}});
    meter_close(rig.meters[0]);
    assert_int_equal(recorder_finish(rig.recorder, &err), -1);
    assert_non_null(strstr(err.message, "link type 147"));
    assert_recorded_frames(recording, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(two_meters_give_one_row_with_the_client_first),
        RECORDING_TEST(an_answer_names_the_client_for_later_intervals),
        RECORDING_TEST(a_continuing_udp_flow_keeps_its_client),
        RECORDING_TEST(counters_do_not_wrap),
        RECORDING_TEST(a_full_table_keeps_bytes_by_site_and_local_flows_take_little_of_it),
        RECORDING_TEST(every_ethertype_is_counted_and_the_first_are_named),
        RECORDING_TEST(sampled_intervals_cover_the_truth_and_a_seed_repeats),
        RECORDING_TEST(a_filter_is_checked_at_the_start_and_hides_frames),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
