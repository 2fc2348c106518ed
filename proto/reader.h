/*
 * Bytes to rows. No size or index in a file is trusted: whatever these functions return has been
 * checked, and every time lies in [0, TIME_MAX].
 */
#pragma once

#include "common/error.h"
#include "proto/batch.h"

/* Where a batch lies in a file. */
struct batch_place {
    uint64_t offset; /* of its zstd frame */
    uint32_t size;   /* of that frame */
    uint32_t index;  /* among the frame's batches: 0 unless another program packed them */
};

/* How many rows of each kind a batch holds. */
struct batch_counts {
    uint32_t flows, tallies, sockets, usage, counters;
};

struct batch_visitor {
    /* The header's addresses are valid during the call only. */
    void (*found)(void *context, const struct batch_header *header,
                  const struct batch_counts *counts, struct batch_place place);
    /* May be NULL. The message gives the offset and the cause. The scan goes on. */
    void (*damaged)(void *context, const char *message);
    void *context;
};

/* Holds the buffers, which are reused, and the one loaded batch. Text goes into `names`. */
struct batch_reader;

struct batch_reader *batch_reader_new(struct names *names);
void batch_reader_free(struct batch_reader *reader);
struct names *batch_reader_names(const struct batch_reader *reader);

/* Whether a file that starts so is a batch file rather than, say, a compressed capture. */
bool batch_reader_recognise(struct batch_reader *reader, const void *data, size_t size);

/* Lists a file's batches, decompressing little more than their headers: checksums wait for load. */
void batch_reader_scan(struct batch_reader *reader, const void *data, size_t size,
                       const struct batch_visitor *visitor);

/* The same for a piece of a file that starts at the offset `base`, which places then count in. */
void batch_reader_scan_at(struct batch_reader *reader, const void *data, size_t size, uint64_t base,
                          const struct batch_visitor *visitor);

/* The loaded batch, valid until the next load. Flows and sockets come through the calls below. */
struct loaded_batch {
    struct batch_header header;
    struct batch_counts counts;
    const struct flow_path *paths;
    size_t path_count;
    const struct tally *tallies;
    const struct usage_record *usage;
    const struct counter_record *counters;
    const struct record_detail *details; /* as in batch_rows; NULL unless SOURCE_RECORDS */
};

/* Decompresses and verifies the batch at `place`, whose frame starts at `frame`. */
const struct loaded_batch *batch_reader_load(struct batch_reader *reader, const void *frame,
                                             struct batch_place place, struct error *err);

/* The loaded batch's next rows, a few at a time so that they stay in cache; 0 at the end. */
size_t batch_reader_flows(struct batch_reader *reader, struct flow *flows, size_t max);
size_t batch_reader_sockets(struct batch_reader *reader, struct socket_record *sockets, size_t max);
