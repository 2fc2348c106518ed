#include "decoder/facts/rollup.h"

static void pack(struct rollup *rollup, column_set set)
{
    size_t at = rollup->rows.item_size;

    FOR_EACH_COLUMN (column, set) {
        rollup->packed[rollup->count++] =
            (struct packed_column){(uint16_t)column->offset, (uint16_t)column_size(column),
                                   (uint16_t)at, column->merge, column->type == COLUMN_REAL};
        at += column_size(column);
    }
    rollup->rows.item_size = (at + 7) / 8 * 8;
}

void rollup_init(struct rollup *rollup, column_set kept, int64_t step_ns)
{
    *rollup = (struct rollup){.step_ns = step_ns, .rows.item_size = sizeof(int64_t)};
    pack(rollup, kept & ~measure_columns() & ~SHARE_COLUMN(time_ns));
    rollup->key_count = rollup->count;
    rollup->rows.key_size = rollup->rows.item_size;
    pack(rollup, kept & measure_columns());
}

void rollup_release(struct rollup *rollup)
{
    map_release(&rollup->rows);
}

/* Nearly every value is a name, and a constant size makes its copy one move. */
static inline void copy_value(char *to, const char *from, size_t size)
{
    if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else
        memcpy(to, from, size);
}

static void merge_value(const struct packed_column *column, void *sum, const void *value)
{
    if (column->is_real)
        *(double *)sum += *(const double *)value;
    else if (column->merge == MERGE_SUM)
        *(uint64_t *)sum += *(const uint64_t *)value;
    else
        *(uint64_t *)sum = MAX_OF(*(uint64_t *)sum, *(const uint64_t *)value);
}

void rollup_add(struct rollup *rollup, const void *row)
{
    const int64_t time_ns = ((const struct share *)row)->time_ns;
    const struct packed_column *column = rollup->packed;
    int64_t key[sizeof(struct fact) / sizeof(int64_t)];

    key[rollup->rows.key_size / sizeof *key - 1] = 0;
    key[0] = rollup->step_ns ? time_floor(time_ns, rollup->step_ns) : time_ns;
    for (; column < rollup->packed + rollup->key_count; column++)
        copy_value((char *)key + column->at, (const char *)row + column->offset, column->size);

    char *sums = map_obtain(&rollup->rows, key);

    for (; column < rollup->packed + rollup->count; column++)
        merge_value(column, sums + column->at, (const char *)row + column->offset);
}

void rollup_get(const struct rollup *rollup, size_t index, struct fact *fact)
{
    const char *row = map_item(&rollup->rows, index);

    memcpy(&fact->share.time_ns, row, sizeof(int64_t));
    for (const struct packed_column *it = rollup->packed; it < rollup->packed + rollup->count; it++)
        copy_value((char *)fact + it->offset, row + it->at, it->size);
}
