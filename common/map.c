#include "common/map.h"

#include <stdlib.h>
#include <string.h>

#include "common/hash.h"
#include "common/memory.h"

enum { SMALL_SLOTS = 1 << 16, CACHE_LINE = 64 };

/* Keys come off the wire. The seed is an address, which the loader places at random. */
static inline uint32_t hash_key(const void *key, size_t size)
{
    const uint64_t seed = (uintptr_t)&map_find;
    const size_t half = size / 16 * 8;

    /* Each word waits for the one before, so the halves of a long key go side by side. */
    if (size < CACHE_LINE)
        return (uint32_t)hash_bytes(key, size, seed);
    return (uint32_t)hash_mix(hash_bytes(key, half, seed),
                              hash_bytes((const char *)key + half, size - half, ~seed));
}

static void *slot_item(const struct map *map, uint64_t slot)
{
    return map_item(map, (uint32_t)slot - 1);
}

/* Most keys are a few whole words, for which a call costs more than the comparison. */
static inline bool keys_equal(const char *a, const char *b, size_t size)
{
    uint64_t difference = 0;

    if (size % sizeof difference)
        return !memcmp(a, b, size);
    for (size_t at = 0; at < size; at += sizeof difference) {
        uint64_t words[2];

        memcpy(&words[0], a + at, sizeof difference);
        memcpy(&words[1], b + at, sizeof difference);
        difference |= words[0] ^ words[1];
    }
    return !difference;
}

/* The slot that holds the key, or the free one where it belongs. */
static inline uint64_t *probe(const struct map *map, const void *key, size_t size, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint64_t *slot = &map->slots[at & (map->slot_count - 1)];

        if (!*slot || (*slot >> 32 == hash && keys_equal(slot_item(map, *slot), key, size)))
            return slot;
    }
}

static void grow_slots(struct map *map)
{
    const size_t count = map->slot_count ? 2 * map->slot_count : 16;
    uint64_t *slots = memory_alloc(count, sizeof *slots);

    memory_prefer_huge(slots, count * sizeof *slots);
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
    const uint64_t slot = *probe(map, key, map->key_size, hash_key(key, map->key_size));
    return slot ? slot_item(map, slot) : NULL;
}

/* A small table is kept sparser: there, a collision's branch costs more than the memory. */
static bool is_crowded(const struct map *map)
{
    return (map->slot_count < SMALL_SLOTS ? 4 : 2) * map->count >= map->slot_count;
}

static __attribute__((noinline)) void *insert(struct map *map, const void *key, uint32_t hash)
{
    if (is_crowded(map))
        grow_slots(map);

    uint64_t *slot = probe(map, key, map->key_size, hash);

    if (map->count == map->capacity) {
        map->items = memory_reserve(map->items, &map->capacity, map->count + 1, map->item_size);
        memory_prefer_huge(map->items, map->capacity * map->item_size);
    }
    void *item = map_item(map, map->count++);
    memset(item, 0, map->item_size);
    memcpy(item, key, map->key_size);
    *slot = (uint64_t)hash << 32 | map->count;
    return item;
}

static inline __attribute__((always_inline)) void *obtain(struct map *map, const void *key,
                                                          size_t size)
{
    const uint32_t hash = hash_key(key, size);
    const uint64_t slot = map->count ? *probe(map, key, size, hash) : 0;

    return slot ? slot_item(map, slot) : insert(map, key, hash);
}

void *map_obtain(struct map *map, const void *key)
{
    /* The commonest sizes get copies without loops: two names, and an address. */
    if (map->key_size == 8)
        return obtain(map, key, 8);
    if (map->key_size == 16)
        return obtain(map, key, 16);
    return obtain(map, key, map->key_size);
}

static inline __attribute__((always_inline)) void obtain_burst(struct map *map, const void *keys,
                                                               size_t size, size_t stride,
                                                               size_t count, uint32_t *indexes)
{
    const size_t mask = map->slot_count - 1;
    uint32_t hashes[MAP_BURST];

    for (size_t i = 0; i < count; i++) {
        hashes[i] = hash_key((const char *)keys + i * stride, size);
        if (map->count)
            __builtin_prefetch(&map->slots[hashes[i] & mask]);
    }
    for (size_t i = 0; map->count && i < count; i++) {
        const uint64_t *slot = &map->slots[hashes[i] & mask];

        if (*slot >> 32 != hashes[i])
            slot = &map->slots[(hashes[i] + 1) & mask];
        for (size_t at = 0; *slot && *slot >> 32 == hashes[i] && at < map->item_size + CACHE_LINE;
             at += CACHE_LINE)
            __builtin_prefetch((const char *)slot_item(map, *slot) + at);
    }
    for (size_t i = 0; i < count; i++) {
        const void *key = (const char *)keys + i * stride;
        const uint64_t slot = map->count ? *probe(map, key, size, hashes[i]) : 0;

        if (!slot)
            insert(map, key, hashes[i]);
        indexes[i] = (uint32_t)(slot ? slot : map->count) - 1;
    }
}

void map_obtain_burst(struct map *map, const void *keys, size_t stride, size_t count,
                      uint32_t *indexes)
{
    /* Likewise: a flow's tuple and path. */
    if (map->key_size == 48)
        obtain_burst(map, keys, 48, stride, count, indexes);
    else
        obtain_burst(map, keys, map->key_size, stride, count, indexes);
}

void map_sort(struct map *map, int (*compare)(const void *, const void *, void *), void *context)
{
    size_t sorted = 1;

    while (sorted < map->count &&
           compare(map_item(map, sorted - 1), map_item(map, sorted), context) <= 0)
        sorted++;
    if (sorted >= map->count)
        return;
    qsort_r(map->items, map->count, map->item_size, compare, context);
    memset(map->slots, 0, map->slot_count * sizeof *map->slots);
    for (size_t i = 0; i < map->count; i++) {
        const uint32_t hash = hash_key(map_item(map, i), map->key_size);

        *probe(map, map_item(map, i), map->key_size, hash) = (uint64_t)hash << 32 | (i + 1);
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
