/*
 * Batches that the index says it has. Each is looked for in the stored files before it is dropped,
 * so that sending a batch again mends a stored one that is damaged.
 */
#pragma once

#include "decoder/archive/archive.h"

struct copies {
    struct map batches;
    uint8_t *bytes;
    size_t size, capacity;
};

void copies_init(struct copies *copies);
void copies_release(struct copies *copies);

/* Copies its frame. */
void copies_add(struct copies *copies, const struct input_batch *batch);

typedef void missing_batch_visitor(void *context, const struct input_batch *batch,
                                   const struct loaded_batch *loaded);

/*
 * Gives `store` each batch that no file holds in sound form, unless its time has expired. Stored
 * files are rewritten without the damaged bytes that these stand in for, and their time is added to
 * `pending`. Leaves `copies` empty.
 */
int copies_verify(struct copies *copies, struct archive *archive, struct batch_reader *reader,
                  struct span_set *pending, missing_batch_visitor *store, void *context,
                  struct error *err);
