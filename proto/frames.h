/* zstd frames to packed batches. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "proto/wire.h"

struct frame_reader;

struct frame_reader *frame_reader_new(void);
void frame_reader_free(struct frame_reader *reader);

/* Whether a frame starts here; a skippable one, which pzstd writes, counts. */
bool frame_starts(struct bytes rest);
bool frame_is_skippable(struct bytes frame);

/* The offset of the first frame at or after `offset`, or the file's size. */
size_t frame_find(struct bytes file, size_t offset);

/* The size of the frame at the start of `rest`, from the heads of its blocks. */
int frame_measure(struct bytes rest, size_t *size, struct error *err);

enum frame_content {
    FRAME_DAMAGED = -1,
    FRAME_FOREIGN,   /* not batches */
    FRAME_ONE_BATCH, /* as wanprobe writes them: one batch, with its header first */
    FRAME_REPACKED,  /* any other way to hold batches */
};

/* Decompresses no more than the first header, which it gives for FRAME_ONE_BATCH. */
enum frame_content frame_peek(struct frame_reader *reader, struct bytes frame, struct bytes *header,
                              struct error *err);

/* A verified frame's batches, valid until the next call. */
struct frame_batches {
    struct bytes *batches;
    size_t count;
};

const struct frame_batches *frame_open(struct frame_reader *reader, struct bytes frame,
                                       struct error *err);

/* A packed batch's header. False unless it has exactly one. */
bool batch_find_header(struct bytes batch, struct bytes *header);
