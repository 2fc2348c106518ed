/* Finds by time the batches that hold rows of one kind: sockets, or usage records. */
#pragma once

#include "decoder/input/spans.h"

struct stored_batch;

/* One batch's rows of that kind. */
struct indexed_rows {
    struct span span; /* holds all that count */
    struct stored_batch *batch;
    uint32_t count; /* of those that count */
    bool *repeated; /* for each row, whether its id came earlier; NULL if none did */
};

struct row_index {
    struct indexed_rows *entries; /* once sorted, in the order of their starts */
    size_t count, capacity;
};

/* Takes over `repeated`. */
void row_index_add(struct row_index *index, struct indexed_rows rows);
void row_index_sort(struct row_index *index);
void row_index_release(struct row_index *index);

/* From a cursor that starts at 0: the next entry that reaches into `span`, or NULL for now. */
const struct indexed_rows *row_index_next(const struct row_index *index, size_t *cursor,
                                          struct span span);

/* Of the batch's `count` rows from row `first` on, keeps those that count, and says how many. */
size_t indexed_rows_keep(const struct indexed_rows *rows, size_t first, void *items, size_t count,
                         size_t item_size);
