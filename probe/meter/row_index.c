#include "probe/meter/row_index.h"

#include <stdlib.h>

#include "common/memory.h"

enum { SLOTS_MIN = 16 };

struct row_slot {
    uint32_t hash; /* 0: free */
    uint32_t row;
};

static void grow(struct row_index *index)
{
    const size_t count = MAX_OF(2 * index->slot_count, SLOTS_MIN);
    struct row_slot *slots = memory_alloc(count, sizeof *slots);

    for (size_t i = 0; i < index->slot_count; i++) {
        size_t at = index->slots[i].hash;

        if (!at)
            continue;
        while (slots[at & (count - 1)].hash)
            at++;
        slots[at & (count - 1)] = index->slots[i];
    }
    free(index->slots);
    index->slots = slots;
    index->slot_count = count;
}

uint32_t row_index_intern(struct row_index *index, uint64_t hash, row_matcher *matches,
                          const void *wanted, uint32_t new_row)
{
    const uint32_t short_hash = (uint32_t)hash | UINT32_C(1) << 31;

    if (2 * index->row_count >= index->slot_count)
        grow(index);
    for (size_t at = short_hash;; at++) {
        struct row_slot *slot = &index->slots[at & (index->slot_count - 1)];

        if (!slot->hash) {
            *slot = (struct row_slot){short_hash, new_row};
            index->row_count++;
            return new_row;
        }
        if (slot->hash == short_hash && matches(wanted, slot->row))
            return slot->row;
    }
}

void row_index_destroy(struct row_index *index)
{
    free(index->slots);
}
