/* Rows to bytes: sorts them, cuts them into parts, and makes one zstd frame of each part. */
#pragma once

#include "common/error.h"
#include "proto/batch.h"

/* Where a source's intervals go: a spool, or the decoder's scratch file. */
struct batch_sink {
    /* `frames` holds every part of one interval; `header` is that of part 0. */
    int (*write)(void *context, const struct batch_header *header, const void *frames, size_t size,
                 struct error *err);
    void *context;
};

/* One run of one source: it draws the run id and numbers the batches. */
struct batch_writer;

struct batch_writer *batch_writer_new(struct batch_sink sink);
void batch_writer_free(struct batch_writer *writer);

/*
 * Encodes one interval and gives it to the sink. Sets `part` and `parts` itself, and except for
 * SOURCE_RECORDS `run` and `sequence`. If the sink fails, the sequence numbers are spent, so
 * readers see a gap, and the next interval's loss counts the batches.
 */
int batch_writer_write(struct batch_writer *writer, const struct names *names,
                       const struct batch_header *header, const struct batch_rows *rows,
                       struct error *err);
