#include "decoder/facts/rollup.h"

_Static_assert(sizeof(struct rollup_key) ==
                   sizeof(int64_t) + (DIMENSION_COUNT + 1) * sizeof(uint32_t),
               "a key has no padding");

dimension_set rollup_details(void)
{
    return ((dimension_set)1 << DIMENSION_COUNT) - 1 - DIMENSION_BIT(src) - DIMENSION_BIT(dst) -
           DIMENSION_BIT(sport) - DIMENSION_BIT(dport) - DIMENSION_BIT(time_ns);
}

dimension_set rollup_owners(void)
{
    return DIMENSION_BIT(user) | DIMENSION_BIT(team) | DIMENSION_BIT(program) |
           DIMENSION_BIT(service) | DIMENSION_BIT(link) | DIMENSION_BIT(direction) |
           DIMENSION_BIT(basis) | DIMENSION_BIT(reason);
}

void rollup_init(struct rollup *rollup, dimension_set kept, int64_t step_ns)
{
    *rollup = (struct rollup){.step_ns = step_ns, .rows = MAP_OF(struct rollup_row, key)};
    for (size_t i = 0; i < DIMENSION_COUNT; i++)
        if (kept >> i & 1)
            rollup->kept[rollup->kept_count++] = (uint8_t)i;
}

void rollup_release(struct rollup *rollup)
{
    map_release(&rollup->rows);
}

void rollup_add(void *context, const struct share *shares, size_t count)
{
    struct rollup *rollup = context;
    struct rollup_key key = {0};

    for (const struct share *share = shares; share < shares + count; share++) {
        key.time_ns = time_floor(share->time_ns, rollup->step_ns);
        key.counted = share->counted;
        for (size_t i = 0; i < rollup->kept_count; i++)
            memcpy(&key.values[rollup->kept[i]],
                   dimension_value(&dimensions[rollup->kept[i]], share), sizeof(uint32_t));
        volume_add(&((struct rollup_row *)map_obtain(&rollup->rows, &key))->volume, &share->volume);
    }
}

void rollup_add_rows(struct rollup *rollup, const struct rollup *finer)
{
    struct rollup_key key = {0};

    for (size_t at = 0; at < finer->rows.count; at++) {
        const struct rollup_row *row = map_item(&finer->rows, at);

        key.time_ns = time_floor(row->key.time_ns, rollup->step_ns);
        key.counted = row->key.counted;
        for (size_t i = 0; i < rollup->kept_count; i++)
            key.values[rollup->kept[i]] = row->key.values[rollup->kept[i]];
        volume_add(&((struct rollup_row *)map_obtain(&rollup->rows, &key))->volume, &row->volume);
    }
}
