#include "proto/arena.h"

#include <stdalign.h>
#include <stdlib.h>

#include "common/memory.h"

enum { FIRST_CHUNK_BYTES = 1 << 16 };

struct arena_chunk {
    struct arena_chunk *older;
    size_t size;
    alignas(max_align_t) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    const size_t bytes = (count * size + alignof(max_align_t) - 1) & -alignof(max_align_t);

    arena->total += bytes;
    if (!arena->chunk || arena->chunk->size - arena->used < bytes) {
        /* Generous, so that a batch soon fits one chunk. Pages cost nothing until touched. */
        const size_t least = arena->chunk ? arena->chunk->size : FIRST_CHUNK_BYTES;
        const size_t chunk_size = MAX_OF(least, arena->total) * 2;
        struct arena_chunk *chunk = memory_resize(NULL, 1, sizeof *chunk + chunk_size);

        memory_prefer_huge(chunk, sizeof *chunk + chunk_size);
        chunk->older = arena->chunk;
        chunk->size = chunk_size;
        arena->chunk = chunk;
        arena->used = 0;
    }
    arena->used += bytes;
    return arena->chunk->bytes + arena->used - bytes;
}

void *arena_message(struct arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(arena, 1, type->sizeof_message);

    protobuf_c_message_init(type, message);
    return message;
}

void arena_reset(struct arena *arena)
{
    while (arena->chunk && arena->chunk->older) {
        struct arena_chunk *older = arena->chunk->older;

        arena->chunk->older = older->older;
        free(older);
    }
    arena->used = arena->total = 0;
}

void arena_release(struct arena *arena)
{
    arena_reset(arena);
    free(arena->chunk);
    arena->chunk = NULL;
}
