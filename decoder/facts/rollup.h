/* Shares summed by step and by some of their dimensions: the rows of a store's tiers. */
#pragma once

#include "decoder/query/traffic.h"

/* All but addresses, sport and dport, which would make nearly a row a flow. */
dimension_set rollup_details(void);

/* Who, where and why: few enough rows to scan a year of. */
dimension_set rollup_owners(void);

struct rollup_row {
    struct rollup_key {
        int64_t time_ns;
        uint32_t counted;
        uint32_t values[DIMENSION_COUNT]; /* by index in `dimensions`; 0 for those not kept */
    } key;
    struct volume volume;
};

struct rollup {
    int64_t step_ns;
    uint8_t kept[DIMENSION_COUNT]; /* indexes in `dimensions` */
    size_t kept_count;
    struct map rows;
};

/* `kept` has neither addresses nor time. */
void rollup_init(struct rollup *rollup, dimension_set kept, int64_t step_ns);
void rollup_release(struct rollup *rollup);

/* The context is the rollup. */
void rollup_add(void *context, const struct share *shares, size_t count);

/* Adds the rows of a rollup that is at least as fine. */
void rollup_add_rows(struct rollup *rollup, const struct rollup *finer);

static inline void share_set_value(struct share *share, size_t dimension, uint32_t value)
{
    memcpy((char *)share + dimensions[dimension].offset, &value, sizeof value);
}
