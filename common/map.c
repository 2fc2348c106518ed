#include "common/map.h"

#include <stdlib.h>
#include <string.h>

#include "common/hash.h"
#include "common/memory.h"

/* Keys come off the wire. The seed is an address, which the loader places at random. */
static uint32_t hash_key(const struct map *map, const void *key)
{
    return (uint32_t)hash_bytes(key, map->key_size, (uintptr_t)&hash_key);
}

static void *slot_item(const struct map *map, uint64_t slot)
{
    return map_item(map, (uint32_t)slot - 1);
}

/* The slot that holds the key, or the free one where it belongs. */
static uint64_t *probe(const struct map *map, const void *key, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint64_t *slot = &map->slots[at & (map->slot_count - 1)];

        if (!*slot || (*slot >> 32 == hash && !memcmp(slot_item(map, *slot), key, map->key_size)))
            return slot;
    }
}

static void grow_slots(struct map *map)
{
    const size_t count = map->slot_count ? 2 * map->slot_count : 16;
    uint64_t *slots = memory_alloc(count, sizeof *slots);

    for (size_t i = 0; i < map->slot_count; i++) {
        if (!map->slots[i])
            continue;
        size_t at = map->slots[i] >> 32;
        while (slots[at & (count - 1)])
            at++;
        slots[at & (count - 1)] = map->slots[i];
    }
    free(map->slots);
    map->slots = slots;
    map->slot_count = count;
}

void *map_find(const struct map *map, const void *key)
{
    if (!map->count)
        return NULL;
    const uint64_t slot = *probe(map, key, hash_key(map, key));
    return slot ? slot_item(map, slot) : NULL;
}

void *map_obtain(struct map *map, const void *key)
{
    if (2 * map->count >= map->slot_count)
        grow_slots(map);

    const uint32_t hash = hash_key(map, key);
    uint64_t *slot = probe(map, key, hash);
    if (*slot)
        return slot_item(map, *slot);

    map->items = memory_reserve(map->items, &map->capacity, map->count + 1, map->item_size);
    void *item = map_item(map, map->count++);
    memset(item, 0, map->item_size);
    memcpy(item, key, map->key_size);
    *slot = (uint64_t)hash << 32 | map->count;
    return item;
}

void map_sort(struct map *map, int (*compare)(const void *, const void *, void *), void *context)
{
    if (!map->count)
        return;
    qsort_r(map->items, map->count, map->item_size, compare, context);
    memset(map->slots, 0, map->slot_count * sizeof *map->slots);
    for (size_t i = 0; i < map->count; i++) {
        const uint32_t hash = hash_key(map, map_item(map, i));

        *probe(map, map_item(map, i), hash) = (uint64_t)hash << 32 | (i + 1);
    }
}

void map_clear(struct map *map)
{
    if (map->count)
        memset(map->slots, 0, map->slot_count * sizeof *map->slots);
    map->count = 0;
}

void map_release(struct map *map)
{
    free(map->items);
    free(map->slots);
    *map = (struct map){.key_size = map->key_size, .item_size = map->item_size};
}
