#include "tests/unit/recording.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>
#include <zstd.h>

#include "common/memory.h"

static void *copy_of(const void *rows, size_t count, size_t size)
{
    void *copy = memory_alloc(count, size);

    return count ? memcpy(copy, rows, count * size) : copy;
}

static int read_part(struct recording *recording, const void *frames, size_t size,
                     struct error *err)
{
    struct batch_reader *reader = batch_reader_new(recording->names);
    const struct loaded_batch *loaded =
        batch_reader_load(reader, frames, (struct batch_place){.size = (uint32_t)size}, err);

    if (loaded) {
        struct recorded_batch batch = {
            .header = loaded->header,
            .flows = memory_alloc(loaded->counts.flows, sizeof *batch.flows),
            .paths = copy_of(loaded->paths, loaded->path_count, sizeof *batch.paths),
            .tallies = copy_of(loaded->tallies, loaded->counts.tallies, sizeof *batch.tallies),
            .tally_count = loaded->counts.tallies,
        };

        while (batch.flow_count < loaded->counts.flows)
            batch.flow_count += batch_reader_flows(reader, batch.flows + batch.flow_count,
                                                   loaded->counts.flows - batch.flow_count);
        recording->batches = memory_reserve(recording->batches, &recording->capacity,
                                            recording->count + 1, sizeof batch);
        recording->batches[recording->count] = batch;
        recording->count++;
    }
    batch_reader_free(reader);
    return loaded ? 0 : -1;
}

static int read_back(void *context, const struct batch_header *header, const void *frames,
                     size_t size, struct error *err)
{
    struct recording *recording = context;

    recording->attempts++;
    while (recording->stalls)
        usleep(1000);
    if (recording->fails)
        return error_set(err, "the disk is full");
    for (size_t part = 0, at = 0; part < header->parts; part++) {
        const uint8_t *frame = (const uint8_t *)frames + at;
        const size_t frame_size = ZSTD_findFrameCompressedSize(frame, size - at);

        if (read_part(recording, frame, frame_size, err) < 0)
            return -1;
        at += frame_size;
    }
    return 0;
}

struct config *config_of_text(const char *text)
{
    char path[] = "/tmp/wanprobe-config-XXXXXX";
    const int fd = mkstemp(path);
    struct error err;

    assert_int_equal(write(fd, text, strlen(text)), strlen(text));
    close(fd);

    struct config *config = config_load(path, &err);

    unlink(path);
    assert_non_null(config);
    return config;
}

int recording_setup(void **state)
{
    static const char text[] = "[site ny]\nprefixes = 10.1.0.0/16, fd00:1::/32\n"
                               "[site chi]\nprefixes = 10.2.0.0/16, fd00:2::/32\n"
                               "[link ny-wan]\nsite = ny\n";
    struct recording *recording = memory_alloc(1, sizeof *recording);

    recording->settings = (struct meter_settings){
        .config = config_of_text(text),
        .source = "probe1",
        .link = "ny-wan",
        .interval_ns = INTERVAL_NS,
        .max_flows = 1 << 16,
    };
    recording->sink = (struct batch_sink){read_back, recording};
    recording->names = names_new();
    *state = recording;
    return 0;
}

int recording_teardown(void **state)
{
    struct recording *recording = *state;

    for (size_t i = 0; i < recording->count; i++) {
        free(recording->batches[i].flows);
        free(recording->batches[i].paths);
        free(recording->batches[i].tallies);
    }
    free(recording->batches);
    names_free(recording->names);
    config_free((struct config *)recording->settings.config);
    free(recording);
    return 0;
}

struct volume recorded_rows(const struct recorded_batch *batch)
{
    struct volume sum = {0};

    for (size_t i = 0; i < 2 * batch->flow_count; i++)
        volume_add(&sum, &batch->flows[i / 2].side[i % 2].volume);
    for (size_t i = 0; i < batch->tally_count; i++)
        volume_add(&sum, &batch->tallies[i].volume);
    return sum;
}

void assert_recorded_frames(const struct recording *recording, uint64_t frames)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < recording->count; i++) {
        const struct recorded_batch *batch = &recording->batches[i];

        assert_int_equal(recorded_rows(batch).packets, batch->header.frames);
        assert_int_equal(recorded_rows(batch).bytes, batch->header.bytes);
        sum += batch->header.frames;
    }
    assert_int_equal(sum, frames);
}

struct rig rig_start(struct recording *recording, enum meter_clock clock, unsigned meter_count)
{
    struct error err;
    struct rig rig = {
        .recorder = recorder_start(&recording->settings, clock, meter_count, recording->sink, &err),
    };

    assert_non_null(rig.recorder);
    for (unsigned i = 0; i < meter_count; i++) {
        rig.meters[i] = recorder_open_meter(rig.recorder, i, &err);
        assert_non_null(rig.meters[i]);
    }
    return rig;
}

void rig_finish(struct rig *rig)
{
    struct error err;

    for (size_t i = 0; i < COUNT_OF(rig->meters) && rig->meters[i]; i++)
        meter_close(rig->meters[i]);
    if (recorder_finish(rig->recorder, &err))
        fail_msg("%s", err.message);
}

void send_frame(struct meter *meter, int64_t time_ms, struct frame_plan plan)
{
    uint8_t data[FRAME_HEADERS_MAX];
    struct burst burst = {1, LINK_TYPE_ETHERNET, {frame_build(data, plan)}};

    burst.packets[0].time_ns = EPOCH_NS + time_ms * NS_PER_MS;
    meter_count(meter, &burst);
}
