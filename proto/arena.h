/*
 * Memory for the span of one batch. It is kept from one batch to the next, where malloc() would
 * give columns back to the kernel and fault them in again.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stddef.h>

/* Starts zeroed. */
struct arena {
    struct arena_chunk *chunk; /* the newest, which is the largest */
    size_t used;               /* of that chunk */
    size_t total;              /* given out since the reset */
};

/* Not zeroed. */
void *arena_alloc(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));

/* An empty message. */
void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type);

void arena_reset(struct arena *arena);
void arena_release(struct arena *arena);
