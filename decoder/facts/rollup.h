/* Facts merged by a step of time and by some of their columns. */
#pragma once

#include "common/map.h"
#include "decoder/facts/columns.h"

struct rollup {
    int64_t step_ns; /* 0: times stay as they are */
    struct map rows; /* each is its time, its keys and then its measures, packed */
    struct packed_column {
        uint16_t offset, size; /* in the fact */
        uint16_t at;           /* in the row */
        uint8_t merge;
        bool is_real;
    } packed[COLUMNS_MAX];
    size_t key_count, count;
    struct row_place *order; /* once sorted */
};

void rollup_init(struct rollup *rollup, column_set kept, int64_t step_ns);
void rollup_release(struct rollup *rollup);

/* Rows that lie `stride` bytes apart: facts, or shares if those have all the columns. */
void rollup_add_rows(struct rollup *rollup, const void *rows, size_t stride, size_t count);

/* Gives the index of the row that it went into. */
size_t rollup_add(struct rollup *rollup, const void *row);

/* Until the next change, rollup_get goes by time, and then keeps the first column's values
 * together. */
void rollup_sort(struct rollup *rollup);
void rollup_clear(struct rollup *rollup);

/* Sets the time and the columns that are kept. */
void rollup_get(const struct rollup *rollup, size_t index, struct fact *fact);
int64_t rollup_time(const struct rollup *rollup, size_t index);
