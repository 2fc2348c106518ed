#include "decoder/facts/rollup.h"

struct row_place {
    int64_t time_ns;
    uint32_t first, index;
};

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

static void forget_order(struct rollup *rollup)
{
    free(rollup->order);
    rollup->order = NULL;
}

void rollup_release(struct rollup *rollup)
{
    forget_order(rollup);
    map_release(&rollup->rows);
}

void rollup_clear(struct rollup *rollup)
{
    forget_order(rollup);
    map_clear(&rollup->rows);
}

static void merge_value(const struct packed_column *column, void *sum, const void *value)
{
    uint64_t bits;

    /* Most measures of most rows are 0, which changes none. */
    memcpy(&bits, value, sizeof bits);
    if (!bits)
        return;
    if (column->is_real)
        *(double *)sum += *(const double *)value;
    else if (column->merge == MERGE_SUM)
        *(uint64_t *)sum += bits;
    else if (column->merge == MERGE_MAX)
        *(uint64_t *)sum = MAX_OF(*(uint64_t *)sum, bits);
    else
        *(uint64_t *)sum = LEAST_KNOWN(*(uint64_t *)sum, bits);
}

/* Column by column, which decides each one's size once, and reads no key right after writing it. */
static void make_keys(const struct rollup *rollup, const char *rows, size_t stride, size_t count,
                      char *keys)
{
    const size_t key_size = rollup->rows.key_size;
    int64_t time_ns = INT64_MIN, rounded_ns = 0;

    for (size_t i = 0; i < count; i++) {
        if (((const struct share *)(rows + i * stride))->time_ns != time_ns) {
            time_ns = ((const struct share *)(rows + i * stride))->time_ns;
            rounded_ns = rollup->step_ns ? time_floor(time_ns, rollup->step_ns) : time_ns;
        }
        memset(keys + (i + 1) * key_size - sizeof time_ns, 0, sizeof time_ns);
        memcpy(keys + i * key_size, &rounded_ns, sizeof rounded_ns);
    }
    for (size_t k = 0; k < rollup->key_count; k++) {
        const struct packed_column column = rollup->packed[k];
        const char *from = rows + column.offset;
        char *to = keys + column.at;

        for (size_t i = 0; i < count; i++, from += stride, to += key_size)
            value_copy(to, from, column.size);
    }
}

static size_t add_burst(struct rollup *rollup, const char *rows, size_t stride, size_t count)
{
    char keys[MAP_BURST * sizeof(struct fact)];
    uint32_t indexes[MAP_BURST];

    make_keys(rollup, rows, stride, count, keys);
    map_obtain_burst(&rollup->rows, keys, rollup->rows.key_size, count, indexes);
    for (size_t k = rollup->key_count; k < rollup->count; k++) {
        const struct packed_column column = rollup->packed[k];

        for (size_t i = 0; i < count; i++)
            merge_value(&column, (char *)map_item(&rollup->rows, indexes[i]) + column.at,
                        rows + i * stride + column.offset);
    }
    if (rollup->order)
        forget_order(rollup);
    return indexes[0];
}

void rollup_add_rows(struct rollup *rollup, const void *rows, size_t stride, size_t count)
{
    for (size_t at = 0; at < count; at += MAP_BURST)
        add_burst(rollup, (const char *)rows + at * stride, stride,
                  MIN_OF(count - at, (size_t)MAP_BURST));
}

size_t rollup_add(struct rollup *rollup, const void *row)
{
    return add_burst(rollup, row, 0, 1);
}

static int compare_places(const void *left, const void *right)
{
    const struct row_place *a = left, *b = right;

    return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : COMPARE(a->first, b->first);
}

void rollup_sort(struct rollup *rollup)
{
    forget_order(rollup);
    rollup->order = memory_alloc(rollup->rows.count, sizeof *rollup->order);
    for (size_t i = 0; i < rollup->rows.count; i++) {
        memcpy(&rollup->order[i], map_item(&rollup->rows, i), offsetof(struct row_place, index));
        rollup->order[i].index = (uint32_t)i;
    }
    qsort(rollup->order, rollup->rows.count, sizeof *rollup->order, compare_places);
}

static const char *row_at(const struct rollup *rollup, size_t index)
{
    return map_item(&rollup->rows, rollup->order ? rollup->order[index].index : index);
}

void rollup_get(const struct rollup *rollup, size_t index, struct fact *fact)
{
    const char *row = row_at(rollup, index);

    memcpy(&fact->share.time_ns, row, sizeof(int64_t));
    for (const struct packed_column *it = rollup->packed; it < rollup->packed + rollup->count; it++)
        value_copy((char *)fact + it->offset, row + it->at, it->size);
}

int64_t rollup_time(const struct rollup *rollup, size_t index)
{
    return rollup->order ? rollup->order[index].time_ns : *(const int64_t *)row_at(rollup, index);
}
