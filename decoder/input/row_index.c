#include "decoder/input/row_index.h"

#include <stdlib.h>
#include <string.h>

#include "decoder/input/catalog.h"

void row_index_add(struct row_index *index, struct indexed_rows rows)
{
    if (!rows.count) {
        free(rows.repeated);
        return;
    }
    index->entries =
        memory_reserve(index->entries, &index->capacity, index->count + 1, sizeof rows);
    index->entries[index->count++] = rows;
}

/* Batches that start together are loaded in the order in which they lie on disk. */
static int compare_entries(const void *left, const void *right)
{
    const struct indexed_rows *a = left, *b = right;

    if (a->span.start_ns != b->span.start_ns)
        return COMPARE(a->span.start_ns, b->span.start_ns);
    return stored_batch_compare_places(a->batch, b->batch);
}

void row_index_sort(struct row_index *index)
{
    if (index->count)
        qsort(index->entries, index->count, sizeof *index->entries, compare_entries);
}

void row_index_release(struct row_index *index)
{
    for (size_t i = 0; i < index->count; i++)
        free(index->entries[i].repeated);
    free(index->entries);
}

const struct indexed_rows *row_index_next(const struct row_index *index, size_t *cursor,
                                          struct span span)
{
    while (*cursor < index->count && index->entries[*cursor].span.start_ns <= span.end_ns) {
        const struct indexed_rows *rows = &index->entries[(*cursor)++];

        if (rows->span.end_ns >= span.start_ns)
            return rows;
    }
    return NULL;
}

size_t indexed_rows_keep(const struct indexed_rows *rows, size_t first, void *items, size_t count,
                         size_t item_size)
{
    size_t kept = 0;

    if (!rows->repeated)
        return count;
    for (size_t i = 0; i < count; i++)
        if (!rows->repeated[first + i])
            memmove((char *)items + kept++ * item_size, (char *)items + i * item_size, item_size);
    return kept;
}
