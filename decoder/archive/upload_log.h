/*
 * The format of the files in which verified uploads wait to be filed. Each upload is a head and
 * then its batches. The head is a skippable zstd frame, so a log is also an ordinary batch file.
 */
#pragma once

#include "common/error.h"
#include "decoder/input/spans.h"
#include "proto/wire.h"

enum { UPLOAD_HEAD_BYTES = 36 };

/* "0000000000000001.log": later logs have higher numbers, from 1. Free it. */
char *upload_log_name(uint64_t number);

/* 0 if that is not the name of a log. */
uint64_t upload_log_number(const char *name);

/* `span` holds all the times in the batches. */
void upload_head_encode(struct bytes batches, struct span span, uint8_t head[UPLOAD_HEAD_BYTES]);

/* Starts zeroed but for the first two. */
struct upload_cursor {
    int fd;
    uint64_t file_size;

    /* The current upload */
    uint64_t offset; /* of its batches */
    uint32_t size, checksum;
    struct span span;
    uint8_t *buffer;
    size_t capacity;
};

/*
 * Gives 1 for the next upload, 0 at the end, or -1 for damage. An upload that is cut short ends the
 * log: it is still being written, or was never acknowledged.
 */
int upload_cursor_next(struct upload_cursor *cursor, struct error *err);

/* The current upload's batches, verified, and valid until the next call. */
int upload_cursor_read(struct upload_cursor *cursor, struct bytes *batches, struct error *err);
void upload_cursor_release(struct upload_cursor *cursor);
