#include "probe/meter/reserve.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

enum {
    TABLE_SHARE = 8,
    FIRST_PRICE_BYTES = 1024,
    PRICES = 20, /* the last is 512 MiB */
    SIZE_MIN = 16 * PRICES,
};

uint32_t reserve_size(uint32_t flow_limit)
{
    return MAX_OF(flow_limit / TABLE_SHARE, SIZE_MIN);
}

void reserve_init(struct reserve *reserve, uint32_t flow_limit)
{
    const uint32_t size = reserve_size(flow_limit);
    uint32_t slot_count = 4096;

    while (slot_count < size / 2)
        slot_count *= 2;
    *reserve = (struct reserve){
        .slots = memory_alloc(slot_count, sizeof *reserve->slots),
        .slot_mask = slot_count - 1,
        .size = size,
    };
}

void reserve_destroy(struct reserve *reserve)
{
    free(reserve->slots);
}

void reserve_clear(struct reserve *reserve)
{
    if (reserve->contested)
        memset(reserve->slots, 0, (reserve->slot_mask + (size_t)1) * sizeof *reserve->slots);
    reserve->contested = false;
    reserve->spent = 0;
}

bool reserve_grants(struct reserve *reserve, uint32_t hash, uint64_t bytes)
{
    struct contender *slot = &reserve->slots[hash & reserve->slot_mask];

    if (reserve->spent == reserve->size)
        return false;
    reserve->contested = true;
    if (slot->hash != hash && slot->lead_bytes >= bytes) {
        slot->lead_bytes -= (uint32_t)bytes;
        return false;
    }

    const uint64_t lead = slot->hash == hash ? bytes + slot->lead_bytes : bytes - slot->lead_bytes;
    const bool granted = lead >= (uint64_t)FIRST_PRICE_BYTES
                                     << (reserve->spent * PRICES / reserve->size);

    *slot = (struct contender){hash, granted ? 0 : (uint32_t)lead};
    reserve->spent += granted;
    return granted;
}
