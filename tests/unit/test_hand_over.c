/* Meters on their own threads, the recorder and reloads, all at once. For ThreadSanitizer too. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/memory.h"
#include "tests/unit/recording.h"

enum { LOOPS = 3, INTERVALS = 100, FRAMES_A_PASS = 20, INTERVAL_MS = INTERVAL_NS / NS_PER_MS };

#define SITES(far) "[site ny]\nprefixes = 10.1.0.0/16\n[site " far "]\nprefixes = 10.2.0.0/16\n"

static const struct frame_plan frame = {"10.1.0.1:5000", "10.2.0.1:53", IPPROTO_UDP, 0, 0, 100};

struct loop {
    pthread_t thread;
    struct recorder *recorder;
    const struct recording *recording; /* live only */
    unsigned index;
    uint64_t frames;
};

/* Live, time is the number of batches written: it moves on only as fast as the hand-over does. */
static void *run_loop(void *context)
{
    struct loop *loop = context;
    struct meter *meter = recorder_open_meter(loop->recorder, loop->index, &(struct error){0});

    for (int64_t interval = 0; interval < INTERVALS; usleep(100)) {
        if (loop->recording)
            meter_tick(meter, EPOCH_NS + interval * INTERVAL_NS, 0);
        for (unsigned i = 0; i < FRAMES_A_PASS; i++, loop->frames++) {
            char from[32];
            struct frame_plan plan = frame;

            snprintf(from, sizeof from, "10.1.0.1:%u", 1 + (unsigned)(loop->frames % 500));
            plan.from = from;
            send_frame(meter, interval * INTERVAL_MS, plan);
        }
        interval += !loop->recording || interval < (int64_t)loop->recording->count + 3;
    }
    meter_close(meter);
    return NULL;
}

static void meter_on_threads(struct recording *recording, enum meter_clock clock)
{
    struct error err;
    struct recorder *recorder =
        recorder_start(&recording->settings, clock, LOOPS, recording->sink, &err);
    const bool live = clock == CLOCK_OF_WALL;
    struct loop loops[LOOPS];
    uint64_t frames = 0, lost = 0;

    for (unsigned i = 0; i < LOOPS; i++) {
        loops[i] =
            (struct loop){.recorder = recorder, .recording = live ? recording : NULL, .index = i};
        assert_int_equal(pthread_create(&loops[i].thread, NULL, run_loop, &loops[i]), 0);
    }
    for (; live && recording->count < INTERVALS / 2; lost++, usleep(5000)) {
        recorder_reload(recorder, config_of_text(lost % 2 ? SITES("chi") : SITES("lon")));
        recorder_add_loss(recorder, &(struct loss){.nic_frames = 1});
    }
    for (unsigned i = 0; i < LOOPS; i++) {
        pthread_join(loops[i].thread, NULL);
        frames += loops[i].frames;
    }
    assert_int_equal(recorder_finish(recorder, &err), 0);
    assert_recorded_frames(recording, frames);
    for (size_t i = 0; i < recording->count; i++)
        lost -= recording->batches[i].header.loss.nic_frames;
    assert_int_equal(lost, 0);
}

static void live_meters_lose_nothing_to_hand_overs_and_reloads(void **state)
{
    meter_on_threads(*state, CLOCK_OF_WALL);
}

static void replaying_meters_lose_nothing_to_hand_overs(void **state)
{
    meter_on_threads(*state, CLOCK_OF_PACKETS);
}

static void assert_batch(const struct recording *recording, size_t index, const char *far_site,
                         uint64_t bytes)
{
    const struct recorded_batch *batch = &recording->batches[index];

    assert_string_equal(names_text(recording->names, batch->paths->site[1]), far_site);
    assert_int_equal(batch->header.bytes, bytes);
}

static void each_meter_takes_a_reload_up_with_its_next_interval(void **state)
{
    struct recording *recording = *state;
    struct rig rig = rig_start(recording, CLOCK_OF_WALL, 2);

    meter_tick(rig.meters[0], EPOCH_NS, 0);
    recorder_reload(rig.recorder, config_of_text(SITES("replaced")));
    recorder_reload(rig.recorder, config_of_text(SITES(
                                      "lon") "[link ny-wan]\nsite = ny\nframes_have_fcs = yes\n"));
    meter_tick(rig.meters[1], EPOCH_NS, 0);
    for (unsigned i = 0; i < 2; i++) {
        send_frame(rig.meters[i], 1, frame);
        meter_tick(rig.meters[i], EPOCH_NS + INTERVAL_NS, 0);
        send_frame(rig.meters[i], INTERVAL_MS, frame);
    }
    rig_finish(&rig);
    assert_int_equal(recording->count, 3);
    assert_batch(recording, 0, "chi", 100);
    assert_batch(recording, 1, "lon", 96);
    assert_batch(recording, 2, "lon", 96 + 96);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RECORDING_TEST(live_meters_lose_nothing_to_hand_overs_and_reloads),
        RECORDING_TEST(replaying_meters_lose_nothing_to_hand_overs),
        RECORDING_TEST(each_meter_takes_a_reload_up_with_its_next_interval),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
