/* Finds rows of an array by their hash. The caller compares the rows, so it serves any kind. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct row_index {
    struct row_slot *slots;
    size_t slot_count, row_count;
};

/* Whether row number `row` is the one that is looked for. */
typedef bool row_matcher(const void *wanted, uint32_t row);

/* The number of the matching row. If there is none, `new_row` is noted under the hash and returned.
 */
uint32_t row_index_intern(struct row_index *index, uint64_t hash, row_matcher *matches,
                          const void *wanted, uint32_t new_row);

void row_index_destroy(struct row_index *index);
