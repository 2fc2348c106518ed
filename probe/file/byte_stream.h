/*
 * Bytes from a file, a pipe or memory, decompressed if need be, seen through a window that moves
 * forward. Memory stays that of one window.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum { BYTE_STREAM_WINDOW_MAX = 16 << 20 };

struct byte_stream {
    const uint8_t *at, *end; /* the unread part of the window; readers advance `at` */
    uint64_t end_offset;     /* of `end`, among all the bytes that the stream gives */
    bool decompressed;
    bool awaits_writer; /* it ended, but is still open for writing */
    bool rereadable;    /* opening it again gives the same bytes */

    /* Makes the window longer, on the way to `wanted` bytes. Returns 1, 0 at the end, or -1. */
    int (*extend)(struct byte_stream *stream, size_t wanted, struct error *err);
    void (*close)(struct byte_stream *stream);
};

/* "-" is standard input. The messages do not name the file. */
struct byte_stream *byte_stream_open(const char *path, struct error *err);
struct byte_stream *byte_stream_of_memory(const void *data, size_t size);

#define BYTE_STREAM_COMPRESSIONS "gzip, zstd, xz, bzip2 or lz4"

/* Nothing comes out before a whole block has gone in, and lz4's are the largest. */
enum { BYTE_STREAM_COMPRESSED_BLOCK_MAX = (4 << 20) + 64 };

/* Takes over `raw`. Gives its content if it is compressed, else `raw` itself. */
struct byte_stream *byte_stream_decompress(struct byte_stream *raw, struct error *err);

/* Accepts NULL. */
void byte_stream_close(struct byte_stream *stream);

/*
 * Returns 1 once the window has `size` bytes, at most BYTE_STREAM_WINDOW_MAX; 0 if the stream ends
 * before that; or -1. Unless they were there already, pointers into the window are void.
 */
int byte_stream_need(struct byte_stream *stream, size_t size, struct error *err);

static inline size_t byte_stream_available(const struct byte_stream *stream)
{
    return (size_t)(stream->end - stream->at);
}

static inline uint64_t byte_stream_offset(const struct byte_stream *stream)
{
    return stream->end_offset - byte_stream_available(stream);
}

/* For streams that copy: a window on the heap. */
struct byte_stream_buffer {
    uint8_t *bytes;
    size_t capacity;
};

/* Makes room after the window, for `wanted` bytes in all. Returns where to write, and how much. */
uint8_t *byte_stream_make_room(struct byte_stream *stream, struct byte_stream_buffer *buffer,
                               size_t wanted, size_t *room);

static inline void byte_stream_append(struct byte_stream *stream, size_t size)
{
    stream->end += size;
    stream->end_offset += size;
}
