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
};

void rollup_init(struct rollup *rollup, column_set kept, int64_t step_ns);
void rollup_release(struct rollup *rollup);

/* `row` is a fact, or a share if that has all the columns. */
void rollup_add(struct rollup *rollup, const void *row);

/* Sets the time and the columns that are kept. */
void rollup_get(const struct rollup *rollup, size_t index, struct fact *fact);
