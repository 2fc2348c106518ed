/*
 * Bytes from a file, a pipe or memory, decompressed if need be, seen through a window that moves
 * forward. Memory stays that of one window.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum { SOURCE_WINDOW_MAX = 16 << 20 };

struct source {
    const uint8_t *at, *end; /* the unread part of the window; readers advance `at` */
    uint64_t end_offset;     /* of `end`, among all the bytes that the source gives */
    bool decompressed;
    bool awaits_writer; /* it ended, but is still open for writing */
    bool rereadable;    /* opening it again gives the same bytes */

    /* Makes the window longer, on the way to `wanted` bytes. Returns 1, 0 at the end, or -1. */
    int (*extend)(struct source *source, size_t wanted, struct error *err);
    void (*close)(struct source *source);
};

/* "-" is standard input. The messages do not name the file. */
struct source *source_open(const char *path, struct error *err);
struct source *source_of_memory(const void *data, size_t size);

#define SOURCE_COMPRESSIONS "gzip, zstd, xz, bzip2 or lz4"

/* Nothing comes out before a whole block has gone in, and lz4's are the largest. */
enum { SOURCE_COMPRESSED_BLOCK_MAX = (4 << 20) + 64 };

/* Takes over `raw`. Gives its content if it is compressed, else `raw` itself. */
struct source *source_decompress(struct source *raw, struct error *err);

/* Accepts NULL. */
void source_close(struct source *source);

/*
 * Returns 1 once the window has `size` bytes, at most SOURCE_WINDOW_MAX; 0 if the source ends
 * before that; or -1. Unless they were there already, pointers into the window are void.
 */
int source_need(struct source *source, size_t size, struct error *err);

static inline size_t source_available(const struct source *source)
{
    return (size_t)(source->end - source->at);
}

static inline uint64_t source_offset(const struct source *source)
{
    return source->end_offset - source_available(source);
}

/* For sources that copy: a window on the heap. */
struct source_buffer {
    uint8_t *bytes;
    size_t capacity;
};

/* Makes room after the window, for `wanted` bytes in all. Returns where to write, and how much. */
uint8_t *source_make_room(struct source *source, struct source_buffer *buffer, size_t wanted,
                          size_t *room);

static inline void source_append(struct source *source, size_t size)
{
    source->end += size;
    source->end_offset += size;
}
