/*
 * Offers a live meter more frames than it can count exactly, through a ring of fixed size. Frames
 * arrive by the thread's own CPU clock, so other work on the machine does not change the outcome.
 * A first run, always fed and never sampled, finds the rate that the meter can count exactly.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/options.h"
#include "probe/file/capture.h"
#include "probe/meter/recorder.h"
#include "proto/spool.h"

enum { RING_FRAMES = 4096, KEPT_BYTES = 128 };

#define START_NS (1700000100 * NS_PER_SECOND)

struct options {
    const char *read, *out, *config;
    uint64_t passes, percent;
};

struct load {
    struct packet *packets;
    uint8_t (*data)[KEPT_BYTES];
    size_t count;
};

struct ring {
    const struct packet *frames[RING_FRAMES];
    uint64_t added, taken;
    uint64_t offered;
};

static _Noreturn void die(const struct error *err)
{
    log_error("%s", err->message);
    exit(EXIT_FAILED);
}

static struct load read_load(const char *path)
{
    struct load load = {0};
    size_t packet_capacity = 0, data_capacity = 0;
    struct burst burst;
    struct error err;
    struct byte_stream *source = byte_stream_open(path, &err);
    int result;

    if (!source)
        die(&err);

    struct capture *capture = capture_open(source);

    while ((result = capture_read(capture, &burst, &err)) > 0) {
        const size_t count = load.count + burst.count;

        load.packets = memory_reserve(load.packets, &packet_capacity, count, sizeof *load.packets);
        load.data = memory_reserve(load.data, &data_capacity, count, sizeof *load.data);
        for (struct packet *packet = burst.packets; load.count < count; packet++) {
            packet->captured_bytes = MIN_OF(packet->captured_bytes, (uint32_t)KEPT_BYTES);
            memcpy(load.data[load.count], packet->data, packet->captured_bytes);
            load.packets[load.count++] = *packet;
        }
    }
    capture_close(capture);
    if (result < 0)
        die(&err);
    for (size_t i = 0; i < load.count; i++)
        load.packets[i].data = load.data[i];
    return load;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

/*
 * The thread's CPU clock takes a system call, which costs as much as metering a burst. So it is
 * followed by the wall clock, and read only after a pause in which the thread may not have run.
 */
static int64_t thread_time_ns(void)
{
    enum { PAUSE_NS = 50000 };
    static int64_t wall_ns, thread_ns;
    const int64_t step_ns = read_clock(CLOCK_MONOTONIC) - wall_ns;

    wall_ns += step_ns;
    thread_ns = step_ns < PAUSE_NS ? thread_ns + step_ns
                                   : MAX_OF(thread_ns, read_clock(CLOCK_THREAD_CPUTIME_ID));
    return thread_ns;
}

/* Returns how many found the ring full. */
static uint64_t offer_until(struct ring *ring, const struct load *load, uint64_t until)
{
    const uint64_t fitting = MIN_OF(until - ring->offered, ring->taken + RING_FRAMES - ring->added);
    size_t next = ring->offered % load->count;

    for (uint64_t i = 0; i < fitting; i++) {
        ring->frames[(ring->added + i) % RING_FRAMES] = &load->packets[next];
        next = next + 1 < load->count ? next + 1 : 0;
    }
    ring->added += fitting;

    const uint64_t dropped = until - ring->offered - fitting;

    ring->offered = until;
    return dropped;
}

static void receive(struct ring *ring, int64_t now_ns, struct burst *burst)
{
    burst->count = (uint32_t)MIN_OF(ring->added - ring->taken, BURST_MAX);
    for (struct packet *packet = burst->packets; packet < burst->packets + burst->count; packet++) {
        *packet = *ring->frames[ring->taken++ % RING_FRAMES];
        packet->time_ns = now_ns;
        __builtin_prefetch(packet->data);
    }
}

/* With a rate of 0 the ring is kept full, and nothing drops. Returns the frames a nanosecond. */
static double run(const struct load *load, uint64_t total, double frames_per_ns,
                  const struct meter_settings *settings, struct batch_sink sink)
{
    struct error err;
    struct recorder *recorder = recorder_start(settings, CLOCK_OF_WALL, 1, sink, &err);
    struct meter *meter = recorder ? recorder_open_meter(recorder, 0, &err) : NULL;
    struct ring ring = {0};
    struct burst burst = {.link_type = LINK_TYPE_ETHERNET};
    const int64_t start_ns = thread_time_ns();
    int64_t spent_ns = 0;
    uint64_t dropped = 0;

    if (!meter)
        die(&err);
    while (ring.offered < total || ring.taken < ring.added) {
        spent_ns = thread_time_ns() - start_ns;

        const uint64_t due = frames_per_ns > 0 ? (uint64_t)(frames_per_ns * (double)spent_ns)
                                               : ring.taken + RING_FRAMES;

        dropped += offer_until(&ring, load, MIN_OF(due, total));
        meter_tick(meter, START_NS + spent_ns,
                   (unsigned)(100 * (ring.added - ring.taken) / RING_FRAMES));
        receive(&ring, START_NS + spent_ns, &burst);
        meter_count(meter, &burst);
    }
    recorder_add_loss(recorder, &(struct loss){.nic_frames = dropped});
    meter_close(meter);
    if (recorder_finish(recorder, &err) < 0)
        die(&err);
    return (double)total / (double)spent_ns;
}

static int discard(void *context, const struct batch_header *header, const void *frames,
                   size_t size, struct error *err)
{
    (void)context, (void)header, (void)frames, (void)size, (void)err;
    return 0;
}

#define AT(member) offsetof(struct options, member)

static const struct option_spec specs[] = {
    {"read", "FILE", option_text, AT(read), "a capture of Ethernet frames"},
    {"out", "DIR", option_text, AT(out), "gets the batches"},
    {"config", "FILE", option_text, AT(config), "the sites"},
    {"passes", "N", option_number, AT(passes), "how often the capture is offered"},
    {"percent", "N", option_number, AT(percent), "the offered rate, of the exact one"},
    {0},
};

int main(int argc, char **argv)
{
    struct options options = {.passes = 1, .percent = 200};
    const struct option_group group = {specs, &options};
    struct error err;

    log_set_program("overrun");
    if (options_parse(argc, argv, &group, 1, NULL, &err) != OPTIONS_PARSED || !options.read ||
        !options.out || !options.passes || !options.percent) {
        options_print_help(stderr,
                           &(struct usage){"overrun --read FILE --out DIR [OPTION]...",
                                           "Overloads a live meter, and prints the rates.", NULL},
                           &group, 1);
        return EXIT_USAGE;
    }

    struct config *config = config_load(options.config, &err);
    struct spool *spool = config ? spool_open(options.out, "overrun", SPOOL_LIVE, &err) : NULL;

    if (!spool)
        die(&err);

    const struct load load = read_load(options.read);
    const uint64_t total = options.passes * load.count;
    struct meter_settings settings = {
        .config = config,
        .source = "overrun",
        .interval_ns = 10 * NS_PER_SECOND,
        .sample = 1,
        .quiet = true,
    };
    const double exact = run(&load, total, 0, &settings, (struct batch_sink){discard, NULL});
    const double offered = exact * (double)options.percent / 100;

    settings.sample = SAMPLE_AUTO;
    run(&load, total, offered, &settings, spool_sink(spool));
    if (spool_close(spool, &err) < 0)
        die(&err);
    printf("{\"frames\":%" PRIu64 ",\"exact_mpps\":%.1f,\"offered_mpps\":%.1f}\n", total,
           exact * 1e3, offered * 1e3);
    free(load.packets);
    free(load.data);
    config_free(config);
    return EXIT_DONE;
}
