/* A sink that reads back what a recorder writes, and a configuration to record under. */
#pragma once

#include <stdatomic.h>

#include "probe/meter/recorder.h"
#include "proto/reader.h"
#include "tests/unit/frames.h"

#define INTERVAL_NS (10 * NS_PER_SECOND)
#define EPOCH_NS (1700000100 * NS_PER_SECOND)

struct recorded_batch {
    struct batch_header header;
    struct flow *flows;
    struct flow_path *paths;
    struct tally *tallies;
    size_t flow_count, tally_count;
};

struct recording {
    struct meter_settings
        settings; /* sites ny, 10.1/16 and fd00:1::/32, and chi, likewise with 2 */
    struct batch_sink sink;
    struct names *names;
    struct recorded_batch *batches;
    _Atomic size_t count;
    size_t capacity;

    atomic_bool stalls, fails; /* what the disk does */
    atomic_uint attempts;
};

struct config *config_of_text(const char *text);

/* cmocka's fixtures */
int recording_setup(void **state);
int recording_teardown(void **state);

struct volume recorded_rows(const struct recorded_batch *batch);

/* Asserts the frames in all batches, and that each one's rows add up to its totals. */
void assert_recorded_frames(const struct recording *recording, uint64_t frames);

/* A recorder over the recording, with its meters open. */
struct rig {
    struct recorder *recorder;
    struct meter *meters[3];
};

struct rig rig_start(struct recording *recording, enum meter_clock clock, unsigned meter_count);
void rig_finish(struct rig *rig);

/* Meters one frame, that long after EPOCH_NS. */
void send_frame(struct meter *meter, int64_t time_ms, struct frame_plan plan);

#define RECORDING_TEST(name) \
    cmocka_unit_test_setup_teardown(name, recording_setup, recording_teardown)
