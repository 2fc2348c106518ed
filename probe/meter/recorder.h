/*
 * Packets in, batches out. A recorder has one meter for each poll loop. A meter belongs to its
 * loop's thread and never allocates, locks or makes a system call; at the end of an interval it
 * hands its table to the recorder's own thread, which merges, encodes and writes.
 */
#pragma once

#include "common/burst.h"
#include "common/config.h"
#include "common/timestamp.h"
#include "proto/writer.h"

enum { SAMPLE_AUTO = 0, METER_FLOWS_DEFAULT = 1 << 20, METER_FLOWS_MAX = 1 << 27 };

enum { METER_UNWRITTEN_BYTES_DEFAULT = 64 << 20 };

/* Flow times are whole milliseconds into the interval, in 32 bits. */
#define METER_INTERVAL_MIN_NS NS_PER_MS
#define METER_INTERVAL_MAX_NS (30 * NS_PER_DAY)

struct meter_settings {
    const struct config *config;
    const char *source; /* this machine's name */
    const char *link;   /* may be NULL */
    const char *point;  /* may be NULL */
    const char *filter; /* in pcap's syntax, or NULL: other frames are not counted at all */
    int64_t interval_ns;
    uint32_t sample; /* 1 in N, or SAMPLE_AUTO */
    bool quiet;      /* the mirror's faults are not logged: the caller reads them in the batches */
    bool has_seed;
    uint64_t seed;
    uint64_t max_flows;         /* connections an interval, over all meters; 0: the default */
    size_t max_unwritten_bytes; /* live: of batches that wait for the disk; 0: the default */
};

enum meter_clock {
    CLOCK_OF_WALL,    /* live: a meter never waits, and a failed write is logged and survived */
    CLOCK_OF_PACKETS, /* replay: a meter waits for the writer, and a failed write is an error */
};

struct recorder;
struct meter;

struct recorder *recorder_start(const struct meter_settings *settings, enum meter_clock clock,
                                unsigned meter_count, struct batch_sink sink, struct error *err);

/* Call it once, from the thread that will use the meter, so that its tables are on that node. */
struct meter *recorder_open_meter(struct recorder *recorder, unsigned index, struct error *err);

/* From any thread: frames that were lost before a meter saw them, since the last call. */
void recorder_add_loss(struct recorder *recorder, const struct loss *loss);

/*
 * Live only, from one thread at a time. Each meter takes the configuration up with its next
 * interval, and the recorder frees it. It must have the link, if there was one.
 */
void recorder_reload(struct recorder *recorder, struct config *config);

/* From any thread: a count that grows for as long as the recorder's own thread gets on. */
uint64_t recorder_progress(const struct recorder *recorder);

/* From any thread: a replay's write failed, so reading on is in vain. recorder_finish says why. */
bool recorder_failed(const struct recorder *recorder);

/* Once every opened meter is closed: writes the rest, and frees the recorder. Accepts NULL. */
int recorder_finish(struct recorder *recorder, struct error *err);

void meter_count(struct meter *meter, const struct burst *burst);

/* For a loop that passes Ethernet frames on: those with equal hashes must reach the same meter. */
void meter_hash_hosts(struct meter *meter, const struct burst *burst, uint32_t hashes[BURST_MAX]);

/*
 * Live only, on every pass of the loop, before meter_count and also when there are no packets:
 * the time, and how full the receive queue is, from 0 to 100.
 */
void meter_tick(struct meter *meter, int64_t now_ns, unsigned backlog_percent);

/* Replay only: frames that a file says were lost in the interval that holds this time. */
void meter_add_loss(struct meter *meter, int64_t time_ns, const struct loss *loss);

/* Hands over the unfinished interval. */
void meter_close(struct meter *meter);
