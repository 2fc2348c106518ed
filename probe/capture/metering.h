/*
 * What the inputs with loops of their own share: the recorder and its meters, the ready line,
 * --duration, drops, and the totals that are logged at the end.
 */
#pragma once

#include <stdatomic.h>

#include "probe/capture/run.h"

/* One loop's meter. It fills a cache line, so that loops never write to the same one. */
struct loop_meter {
    struct meter *meter;
    struct queue_sample *sample; /* NULL but for --survey */
    uint64_t frames, bytes;
    _Atomic uint64_t passes; /* of a live loop */
    uint64_t watched_passes;
} __attribute__((aligned(64)));

struct metering {
    struct capture_run *capture;
    struct recorder *recorder;
    struct loop_meter *loops;
    unsigned loop_count;
    int64_t ready_ns; /* monotonic; 0 until a live input is ready */
    int64_t wall_offset_ns;
    uint64_t watched_progress; /* the recorder's */
    struct loss loss;          /* of the whole run */
};

/* Opens the spool too. */
int metering_start(struct metering *metering, struct capture_run *capture, enum meter_clock clock,
                   unsigned loop_count, struct error *err);

/* From the loop's thread. */
struct loop_meter *metering_open_loop(struct metering *metering, unsigned index, struct error *err);
void loop_meter_tick(struct loop_meter *loop, int64_t now_ns, unsigned backlog_percent);
void loop_meter_count(struct loop_meter *loop, const struct burst *burst);

/*
 * Live inputs: once when they count, then often, from one thread at a time. The second also
 * reloads after SIGHUP, feeds the watchdog, and asks for a stop after --duration.
 */
void metering_ready(struct metering *metering, const char *ports);
void metering_watch(struct metering *metering, const struct loss *loss);

/* When the loops have ended with `result`. Returns it, or a failure to write the rest. */
int metering_finish(struct metering *metering, int result, struct error *err);
