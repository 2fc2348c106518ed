#include "probe/meter/tally_table.h"

#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"

/* Separate limits, so that a flood of odd EtherTypes cannot cost overflow its sites. */
enum { LABELS_MAX = 240, PAIRS_MAX = 65536, KINDS_MAX = 8 * DIRECTION_COUNT };

void tally_table_init(struct tally_table *table, size_t site_count)
{
    const uint32_t pair_limit =
        (uint32_t)MIN_OF(site_count * site_count * DIRECTION_COUNT, PAIRS_MAX);
    const uint32_t capacity = LABELS_MAX + pair_limit + KINDS_MAX;
    uint32_t slot_count = 1;

    while (slot_count < 2 * capacity)
        slot_count *= 2;
    *table = (struct tally_table){
        .entries = memory_alloc(capacity, sizeof *table->entries),
        .slots = memory_alloc(slot_count, sizeof *table->slots),
        .slot_mask = slot_count - 1,
        .pair_limit = pair_limit,
    };
}

void tally_table_destroy(struct tally_table *table)
{
    free(table->entries);
    free(table->slots);
}

void tally_table_clear(struct tally_table *table)
{
    if (table->count)
        memset(table->slots, 0, (table->slot_mask + (size_t)1) * sizeof *table->slots);
    table->count = table->label_count = table->pair_count = 0;
}

static uint32_t *find_slot(const struct tally_table *table, enum tally_kind kind,
                           enum direction direction, uint32_t detail)
{
    for (uint64_t at = hash_mix(kind, detail);; at++) {
        uint32_t *slot = &table->slots[at & table->slot_mask];

        if (!*slot || (table->entries[*slot - 1].kind == kind &&
                       table->entries[*slot - 1].direction == direction &&
                       table->entries[*slot - 1].detail == detail))
            return slot;
    }
}

static bool take_room(struct tally_table *table, enum tally_kind kind)
{
    uint32_t *count = kind == TALLY_OVERFLOW ? &table->pair_count : &table->label_count;

    if (*count == (kind == TALLY_OVERFLOW ? table->pair_limit : LABELS_MAX))
        return false;
    ++*count;
    return true;
}

void tally_table_add(struct tally_table *table, enum tally_kind kind, enum direction direction,
                     uint32_t detail, const struct volume *volume)
{
    uint32_t *slot = find_slot(table, kind, direction, detail);

    if (!*slot && detail != TALLY_NO_DETAIL && !take_room(table, kind)) {
        detail = TALLY_NO_DETAIL;
        slot = find_slot(table, kind, direction, detail);
    }
    if (!*slot) {
        table->entries[table->count] = (struct tally_entry){
            .kind = (uint8_t)kind, .direction = (uint8_t)direction, .detail = detail};
        *slot = ++table->count;
    }
    volume_add(&table->entries[*slot - 1].volume, volume);
}
