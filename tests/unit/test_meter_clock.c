/* Intervals: gaps, steps, meters at different times, and a disk that fails. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "tests/unit/recording.h"

#define YEAR_MS (365 * NS_PER_DAY / NS_PER_MS)

static const struct frame_plan frame = {"10.1.0.1:5000", "10.2.0.1:53", IPPROTO_UDP, 0, 0, 0};

static void assert_batch(const struct recording *recording, size_t index, int64_t start_ms,
                         int64_t end_ms, uint64_t frames)
{
    const struct batch_header *header = &recording->batches[index].header;

    assert_true(index < recording->count);
    assert_int_equal((header->start_ns - EPOCH_NS) / NS_PER_MS, start_ms);
    assert_int_equal((header->end_ns - EPOCH_NS) / NS_PER_MS, end_ms);
    assert_int_equal(header->frames, frames);
    assert_int_equal(header->last, index == recording->count - 1);
}

static void send_live(struct meter *meter, int64_t time_ms)
{
    meter_tick(meter, EPOCH_NS + time_ms * NS_PER_MS, 0);
    send_frame(meter, time_ms, frame);
}

static void await_attempts(const struct recording *recording, unsigned count)
{
    while (recording->attempts < count)
        usleep(1000);
}

static void one_batch_covers_years_of_silence(void **state)
{
    struct rig rig = rig_start(*state, CLOCK_OF_PACKETS, 1);

    send_frame(rig.meters[0], 9 * YEAR_MS, frame);
    send_frame(rig.meters[0], 1, frame);
    rig_finish(&rig);
    assert_batch(*state, 0, 0, 10000, 1);
    assert_batch(*state, 1, 10000, 9 * YEAR_MS, 0);
    assert_batch(*state, 2, 9 * YEAR_MS, 9 * YEAR_MS + 10000, 1);
}

static void jitter_makes_no_extra_batches(void **state)
{
    struct rig rig = rig_start(*state, CLOCK_OF_PACKETS, 1);

    for (int64_t i = 0; i < 900; i++)
        send_frame(rig.meters[0], i < 600 ? 9999 + i % 2 : i % 3 * 10000, frame);
    rig_finish(&rig);
    assert_batch(*state, 0, 0, 10000, 400);
    assert_batch(*state, 1, 10000, 20000, 400);
    assert_batch(*state, 2, 20000, 30000, 100);
}

static void meters_on_one_thread_may_be_at_any_times(void **state)
{
    enum { INTERVALS = 50, FRAMES = 2000 };
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 2);
    uint64_t frames[INTERVALS] = {0};
    unsigned seed = 1;

    for (unsigned i = 0; i < FRAMES; i++) {
        const int64_t time_ms = i < 1000 ? i * 500 : (unsigned)rand_r(&seed) % (INTERVALS * 10000);

        send_frame(rig.meters[i >= 1000 && i % 2], time_ms, frame);
        frames[time_ms / 10000]++;
    }
    rig_finish(&rig);
    assert_recorded_frames(recording, FRAMES);
    for (size_t i = 0; i < recording->count; i++) {
        const struct batch_header *header = &recording->batches[i].header;

        frames[(header->start_ns - EPOCH_NS) / INTERVAL_NS] -= header->frames;
    }
    assert_memory_equal(frames, (uint64_t[INTERVALS]){0}, sizeof frames);
}

static void a_live_run_covers_the_time_that_it_watched(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 1);

    send_live(rig.meters[0], 4000);
    recorder_add_loss(rig.recorder, &(struct loss){.nic_frames = 7});
    meter_tick(rig.meters[0], EPOCH_NS + INTERVAL_NS, 0);
    await_attempts(recording, 1);
    send_live(rig.meters[0], 23000);
    send_frame(rig.meters[0], 19999, frame);
    rig_finish(&rig);
    assert_batch(recording, 0, 4000, 10000, 1);
    assert_batch(recording, 1, 10000, 20000, 0);
    assert_batch(recording, 2, 20000, 23000, 2);
    assert_int_equal(recording->batches[0].header.loss.nic_frames, 7);
    assert_int_equal(recording->batches[2].header.loss.nic_frames, 0);
}

static void a_stepped_wall_clock_loses_nothing(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 1);

    send_live(rig.meters[0], 5000);
    send_live(rig.meters[0], -YEAR_MS);
    await_attempts(recording, 1);
    send_live(rig.meters[0], YEAR_MS);
    await_attempts(recording, 2);
    rig_finish(&rig);
    assert_recorded_frames(recording, 3);
    assert_batch(recording, 1, -YEAR_MS, -YEAR_MS + 10000, 1);
    assert_int_equal(recording->count, 4);
}

static void a_failed_write_ends_a_replay(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_PACKETS, 1);
    struct error err;

    recording->fails = true;
    for (int64_t i = 0; i < 50; i++)
        send_frame(rig.meters[0], i * 10000, frame);
    assert_true(recorder_failed(rig.recorder));
    meter_close(rig.meters[0]);
    assert_int_equal(recorder_finish(rig.recorder, &err), -1);
    assert_non_null(strstr(err.message, "the disk is full"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(one_batch_covers_years_of_silence),
        RECORDING_TEST(jitter_makes_no_extra_batches),
        RECORDING_TEST(meters_on_one_thread_may_be_at_any_times),
        RECORDING_TEST(a_live_run_covers_the_time_that_it_watched),
        RECORDING_TEST(a_stepped_wall_clock_loses_nothing),
        RECORDING_TEST(a_failed_write_ends_a_replay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
