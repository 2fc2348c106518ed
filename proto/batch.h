/* A batch: what one source saw during one span of time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/export_loss.h"
#include "proto/mirror_signs.h"
#include "proto/records.h"

#define BATCH_SUFFIX ".pb.zst"

enum {
    BATCH_FORMAT_VERSION = 2, /* the latest; a batch has the oldest that can hold it */
    BATCH_ROWS_MAX = 65536,   /* an interval with more rows is written in parts */
};

enum source_kind {
    SOURCE_PROBE = 1,
    SOURCE_AGENT,
    SOURCE_POLLER,
    SOURCE_RECORDS, /* made from text: no heartbeat, and its times only hold its rows */
};

/* What the flows of a SOURCE_PROBE batch are made from; the best comes first. Values are stored. */
enum measured_by { MEASURED_BY_PROBE, MEASURED_BY_EXPORT, MEASURED_BY_HOST };

/* The point of an export's batches is this, or starts with it and a colon. */
#define EXPORT_POINT "router-export"

static inline bool point_is_of_exports(const char *point)
{
    const size_t size = strlen(EXPORT_POINT);

    return point && !strncmp(point, EXPORT_POINT, size) && (!point[size] || point[size] == ':');
}

/* What the source knows that it missed. */
struct loss {
    uint64_t nic_frames;    /* the NIC's or driver's queue was full */
    uint64_t mbuf_frames;   /* the mbuf pool was empty */
    uint64_t kernel_frames; /* the kernel's capture ring was full */
    uint64_t agent_events;  /* an eBPF map was full */
    uint64_t batches;       /* earlier batches that could not be written */
    struct export_loss exports;
};

static inline uint64_t loss_frames(const struct loss *loss)
{
    return loss->nic_frames + loss->mbuf_frames + loss->kernel_frames;
}

/*
 * Comes first in a batch, so that a reader can index a file without decompressing the rows.
 * Every part of an interval repeats it, but totals and loss are in part 0 alone.
 */
struct batch_header {
    uint8_t kind;      /* enum source_kind */
    name_id source;    /* the host's name */
    uint64_t run;      /* random, for each start of the program */
    uint64_t sequence; /* of batches in the run, from 0 */
    uint32_t part, parts;
    bool last;      /* the run ended cleanly with this interval */
    bool discarded; /* a notice: it covers nothing, and the spool's cap took this time's batches */

    /*
     * The time covered. Live, a run's first and last batches cover less than an interval. A replay
     * covers whole intervals, and one batch may cover many that are empty.
     */
    int64_t start_ns, end_ns;
    int64_t interval_ns;
    struct loss loss;

    /* Probes */
    name_id link, point, site;
    uint8_t measured_by;                   /* enum measured_by */
    int64_t first_frame_ns, last_frame_ns; /* 0 with no frames; of exports, their arrival */
    uint64_t frames, bytes;                /* exact even under sampling, except of exports */
    uint32_t sample_max;                   /* the largest N of "1 in N"; 1 if exact */
    struct mirror_signs mirror;            /* in part 0 alone */

    /* Routers' exports */
    int64_t late_ns;           /* how long before its arrival a recent record may have begun */
    int64_t previous_start_ns; /* of the run's interval before this one, as they have no order */

    /* Agents: the heartbeat. The host's addresses, and every `local` of this interval's records. */
    const struct addr *addresses;
    size_t address_count;
};

/* The aligned start of the batch's interval, which flow times count from. */
static inline int64_t batch_interval_start_ns(const struct batch_header *header)
{
    return header->start_ns - header->start_ns % header->interval_ns;
}

/* An interval's rows, for the writer. Any of them may be empty. */
struct batch_rows {
    const struct flow *flows;
    size_t flow_count;
    const struct flow_path *paths;
    size_t path_count;
    const struct tally *tallies;
    size_t tally_count;
    const struct socket_record *sockets;
    size_t socket_count;
    const struct usage_record *usage;
    size_t usage_count;
    const struct counter_record *counters;
    size_t counter_count;
    const struct record_detail *details; /* SOURCE_RECORDS: of each socket, then each counter */
};
