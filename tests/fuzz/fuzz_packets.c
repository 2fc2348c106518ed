/*
 * Any frames through the real meter, writer and reader: each is in exactly one flow or tally.
 *
 * An input is a link type (16 bits) and a byte that picks the link, then frames. Each has its
 * captured length and the bytes that were cut off (16 bits each), and a step in time (8 bits). A
 * step of 1 ends a burst, after which templates may read what the general parser has taught them.
 */
#include <stdlib.h>

#include "common/memory.h"
#include "probe/meter/recorder.h"
#include "probe/parse/bytes.h"
#include "proto/reader.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/same_parse.h"

/* So few flows that an input can fill the table. */
enum { INPUT_HEAD_BYTES = 3, FRAME_HEAD_BYTES = 5, FLOWS_MAX = 64 };

struct sums {
    struct batch_reader *reader;
    const uint8_t *frames;
    struct volume stated, rows;
    uint64_t stray_frames;
};

static void add_batch(void *context, const struct batch_header *header,
                      const struct batch_counts *counts, struct batch_place place)
{
    struct sums *sums = context;
    struct error err;
    struct flow flow;

    sums->stated.packets += header->frames;
    sums->stated.bytes += header->bytes;
    sums->stray_frames += header->mirror.stray_frames;

    const struct loaded_batch *batch =
        batch_reader_load(sums->reader, sums->frames + place.offset, place, &err);
    REQUIRE(batch);
    for (size_t i = 0; i < counts->tallies; i++)
        volume_add(&sums->rows, &batch->tallies[i].volume);
    while (batch_reader_flows(sums->reader, &flow, 1)) {
        for (size_t side = 0; side < 2; side++) {
            REQUIRE(flow.side[side].volume.ip_bytes <= flow.side[side].volume.bytes);
            volume_add(&sums->rows, &flow.side[side].volume);
        }
    }
}

static void fail_on_damage(void *context, const char *message)
{
    (void)context;
    fuzz_fail(__FILE__, __LINE__, message);
}

static int read_back(void *context, const struct batch_header *header, const void *frames,
                     size_t size, struct error *err)
{
    struct sums *sums = context;
    struct names *names = names_new();
    struct batch_reader *scanner = batch_reader_new(names);

    (void)header;
    (void)err;
    sums->frames = frames;
    batch_reader_scan(scanner, frames, size,
                      &(struct batch_visitor){add_batch, fail_on_damage, sums});
    batch_reader_free(scanner);
    names_free(names);
    return 0;
}

/* Each frame gets memory of its own size, so that a read past its end is caught. */
static struct volume meter_frames(struct meter *meter, uint32_t link_type, const uint8_t *at,
                                  const uint8_t *end)
{
    struct burst burst = {.link_type = link_type};
    int64_t time_ns = 1772460000 * NS_PER_SECOND;
    struct volume sent = {0};
    static struct parser parser;
    static struct templates templates;

    parser_init(&parser, NULL);
    templates_init(&templates, &parser, GOAL_FLOW);
    while (end - at >= FRAME_HEAD_BYTES) {
        const uint32_t captured = MIN_OF(load_be16(at), (uint32_t)(end - at - FRAME_HEAD_BYTES));
        const uint32_t wire = captured + load_be16(at + 2);
        const int64_t step = (at[4] ^ 0x80) - 0x80;

        time_ns += step * step * step * 10000; /* from 10 us to 20 s, either way */
        at += FRAME_HEAD_BYTES;
        burst.packets[burst.count++] = (struct packet){
            memcpy(memory_checked(malloc(captured)), at, captured), time_ns, captured, wire};
        REQUIRE(read_both_ways(&templates, link_type, &burst.packets[burst.count - 1]) !=
                FAST_WRONG);
        at += captured;
        sent.packets++;
        sent.bytes += wire;
        if (burst.count < BURST_MAX && step != 1 && end - at >= FRAME_HEAD_BYTES)
            continue;
        meter_count(meter, &burst);
        while (burst.count)
            free((void *)burst.packets[--burst.count].data);
    }
    parser_destroy(&parser);
    return sent;
}

/* Arista's and Cisco's headers are taken off without a setting. */
static bool may_have_timestamps(const uint8_t *data, size_t size)
{
    return memmem(data, size, "\xd2\x8b", 2) || memmem(data, size, "\x89\x88", 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < INPUT_HEAD_BYTES)
        return 0;

    const struct config *config = fuzz_network();
    const struct link_config *link = &config->links[data[2] % config->link_count];
    const struct meter_settings settings = {
        .config = config,
        .source = "fuzz",
        .link = link->name,
        .interval_ns = 10 * NS_PER_SECOND,
        .sample = 1,
        .has_seed = true,
        .max_flows = FLOWS_MAX,
    };
    struct names *names = names_new();
    struct sums sums = {.reader = batch_reader_new(names)};
    struct error err;
    struct recorder *recorder =
        recorder_start(&settings, CLOCK_OF_PACKETS, 1, (struct batch_sink){read_back, &sums}, &err);
    struct meter *meter = recorder ? recorder_open_meter(recorder, 0, &err) : NULL;

    REQUIRE(meter);
    const struct volume sent =
        meter_frames(meter, load_be16(data), data + INPUT_HEAD_BYTES, data + size);
    meter_close(meter);
    REQUIRE(recorder_finish(recorder, &err) == 0);

    REQUIRE(sums.rows.packets == sums.stated.packets && sums.rows.bytes == sums.stated.bytes);
    REQUIRE(sums.stated.packets + sums.stray_frames == sent.packets);
    REQUIRE(sums.stated.bytes == sent.bytes || link->mirror.frames_have_fcs ||
            link->mirror.frames_are_sliced || link->mirror.delivery ||
            (sums.stated.bytes < sent.bytes && may_have_timestamps(data, size)));
    batch_reader_free(sums.reader);
    names_free(names);
    return 0;
}
