/*
 * --bench: how many frames a second this machine meters on each core. Frames come from memory, so
 * a NIC's driver is left out. All else is as in a live probe, and its batches are read back.
 */
#include <inttypes.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/memory.h"
#include "probe/capture/bench_load.h"
#include "probe/capture/run.h"
#include "probe/meter/thread.h"
#include "probe/mirror/duplicates.h"
#include "proto/reader.h"

enum { CORES_MAX = 8 /* each gets a whole flow table */, SHUFFLING_STEP = 162013 };

#define IMIX_MPPS_AT_100G 33.0
#define SITES                                            \
    "[site near]\nprefixes = 10.1.0.0/16, fd00:1::/32\n" \
    "[site far]\nprefixes = 10.2.0.0/16, fd00:2::/32\n"  \
    "[link bench]\nsite = near\n"

static const struct trial {
    const char *name;
    struct load_spec load;
    const char *config;
} trials[] = {
    {"Ethernet", {.connections = 50000}, SITES},
    {"a million connections", {.connections = 1000000, .uniform = true}, SITES},
    {"MPLS", {.connections = 50000, .wrapper = WRAPPER_MPLS}, SITES},
    {"VXLAN", {.connections = 50000, .wrapper = WRAPPER_VXLAN}, SITES},
    {"mirror = erspan", {.connections = 50000, .wrapper = WRAPPER_ERSPAN}, SITES "mirror = erspan"},
    {"duplicates = drop", {.connections = 50000}, SITES "duplicates = drop"},
};

/* One trial on some cores. */
struct run {
    const struct load *load;
    int64_t duration_ns;
    struct recorder *recorder;
    struct batch_reader *reader;
    uint64_t frames_in_flows;
};

struct core {
    const struct run *run;
    unsigned index;
    int cpu;
    pthread_t thread;
    uint64_t frames;
    double mpps; /* 0 if it failed */
    struct error err;
};

struct reading {
    struct run *run;
    const uint8_t *batches;
};

/* A damaged batch needs no message of its own: its frames are missed in the total. */
static void add_batch(void *context, const struct batch_header *header,
                      const struct batch_counts *counts, struct batch_place place)
{
    const struct reading *reading = context;
    struct run *run = reading->run;
    struct flow flows[64];
    struct error err;

    (void)header, (void)counts;
    if (!batch_reader_load(run->reader, reading->batches + place.offset, place, &err))
        return;
    for (size_t count; (count = batch_reader_flows(run->reader, flows, COUNT_OF(flows)));)
        for (const struct flow *flow = flows; flow < flows + count; flow++)
            run->frames_in_flows += flow->side[0].volume.packets + flow->side[1].volume.packets;
}

static void skip_damage(void *context, const char *message)
{
    (void)context, (void)message;
}

static int read_back(void *run, const struct batch_header *header, const void *batches, size_t size,
                     struct error *err)
{
    struct reading reading = {run, batches};

    (void)header, (void)err;
    batch_reader_scan(reading.run->reader, batches, size,
                      &(struct batch_visitor){add_batch, skip_damage, &reading});
    return 0;
}

static double thread_seconds(void)
{
    struct timespec used;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + (double)used.tv_nsec / NS_PER_SECOND;
}

/* Returns million frames a CPU-second. Like a poll loop, it reads the clock once a burst. */
static double feed(struct core *core, struct meter *meter, uint32_t step)
{
    const struct load *load = core->run->load;
    /* Cores that read the same frames together would fetch them for each other. */
    const uint64_t offset = (uint64_t)load->count / CORES_MAX * core->index, before = core->frames;
    const double start_s = thread_seconds();
    const int64_t start_ns = time_now();
    int64_t now_ns = start_ns;
    struct burst burst;

    do {
        load_burst(load, offset + core->frames, step, now_ns, &burst);
        meter_tick(meter, now_ns, 0);
        meter_count(meter, &burst);
        core->frames += burst.count;
        now_ns = time_now();
    } while (llabs(now_ns - start_ns) < core->run->duration_ns);
    return (double)(core->frames - before) / (thread_seconds() - start_s) / 1e6;
}

static void *run_core(void *context)
{
    struct core *core = context;
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(core->cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);

    struct meter *meter = recorder_open_meter(core->run->recorder, core->index, &core->err);

    if (meter) {
        /* Fills the table in another order, or the timed frames would walk straight through it. */
        feed(core, meter, SHUFFLING_STEP);
        /* The next pass sends the same frames. Any sooner, some would be a mirror's copies. */
        usleep(2 * EXACT_WINDOW_US);
        core->mpps = feed(core, meter, 1);
        meter_close(meter);
    }
    return NULL;
}

/* Gives the slowest core's rate. */
static int run_cores(struct run *run, const struct config *config, const int *cpus, unsigned count,
                     double *mpps, struct error *err)
{
    const struct meter_settings settings = {
        .config = config,
        .source = "bench",
        .link = "bench",
        .interval_ns = METER_INTERVAL_MAX_NS,
        .sample = 1,
        .quiet = true,
        .max_flows = (uint64_t)count * METER_FLOWS_DEFAULT,
    };
    struct core cores[CORES_MAX];
    unsigned started = 0;
    uint64_t frames = 0;
    struct error later;
    int result = 0;

    run->frames_in_flows = 0;
    run->recorder =
        recorder_start(&settings, CLOCK_OF_WALL, count, (struct batch_sink){read_back, run}, err);
    if (!run->recorder)
        return -1;
    for (; started < count; started++) {
        cores[started] = (struct core){.run = run, .index = started, .cpu = cpus[started]};
        if ((result =
                 thread_start(&cores[started].thread, "bench", run_core, &cores[started], err)))
            break;
    }
    *mpps = INFINITY;
    for (const struct core *core = cores; core < cores + started; core++) {
        pthread_join(core->thread, NULL);
        if (core->mpps == 0)
            result = error_set(err, "%s", core->err.message);
        *mpps = MIN_OF(*mpps, core->mpps);
        frames += core->frames;
    }
    if (recorder_finish(run->recorder, result ? &later : err) < 0 || result)
        return -1;
    if (run->frames_in_flows != frames)
        return error_set(err, "%" PRIu64 " frames were metered, but their flows hold %" PRIu64,
                         frames, run->frames_in_flows);
    return 0;
}

static int run_trial(const struct trial *trial, const int *cpus, unsigned count,
                     int64_t duration_ns, FILE *out, struct error *err)
{
    struct config *config = config_from_text(trial->name, trial->config, err);
    struct load *load = config ? load_new(&trial->load, err) : NULL;
    struct names *names = names_new();
    struct run run = {.load = load, .duration_ns = duration_ns, .reader = batch_reader_new(names)};
    double alone = 0;
    int result = load ? run_cores(&run, config, cpus, 1, &alone, err) : -1;
    double together = alone;

    if (result == 0 && count > 1)
        result = run_cores(&run, config, cpus, count, &together, err);
    if (result == 0)
        fprintf(out, "%-21s  %10.1f  %14.1f  %13.0f  %14.0f\n", trial->name, alone, together,
                100 * together / IMIX_MPPS_AT_100G, ceil(IMIX_MPPS_AT_100G / together));
    fflush(out);
    batch_reader_free(run.reader);
    names_free(names);
    load_free(load);
    config_free(config);
    return result < 0 ? error_wrap(err, "%s", trial->name) : 0;
}

int capture_bench(const struct command_line *line, FILE *out, struct error *err)
{
    int cpus[CORES_MAX];
    unsigned count = 0;
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return error_set(err, "cannot read this process's CPUs: %m");
    fputs("Unsampled IMIX from memory, on CPU", out);
    for (int cpu = 0; cpu < CPU_SETSIZE && count < CORES_MAX; cpu++) {
        if (CPU_ISSET(cpu, &allowed)) {
            fprintf(out, "%s%d", count ? "," : " ", cpu);
            cpus[count++] = cpu;
        }
    }
    fprintf(out, "\n\n%-21s  Mpps alone  Mpps, all busy  Gbit/s a core  Cores for 100G\n", "Load");
    for (const struct trial *trial = trials; trial < trials + COUNT_OF(trials); trial++)
        if (run_trial(trial, cpus, count, line->duration_ns ?: NS_PER_SECOND, out, err) < 0)
            return -1;
    fputs(
        "\nThe last three columns are the slowest core's. 100G is 33 Mpps of IMIX one way, or 149\n"
        "of 64-byte frames. Leave room for the NIC's driver, and add a core for export.\n",
        out);
    return 0;
}
