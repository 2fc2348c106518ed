/*
 * A hash table of fixed-size items, each of which starts with its key. Items lie in one array in
 * the order of their arrival, so walking a map is quick and repeatable. Keys are compared as bytes:
 * they must have no padding. Adding an item may move the others.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct map {
    size_t key_size, item_size;
    size_t count;

    char *items;
    size_t capacity;
    uint64_t *slots; /* 32 bits of hash, then the item's index plus one; 0 if free */
    size_t slot_count;
};

/* An empty map of `type`, keyed by its first member. */
#define MAP_OF(type, key) \
    ((struct map){.key_size = sizeof(((type *)0)->key), .item_size = sizeof(type)})

/* An empty map whose items are only keys. */
#define SET_OF(type) ((struct map){.key_size = sizeof(type), .item_size = sizeof(type)})

/* NULL if there is no such item. */
void *map_find(const struct map *map, const void *key);

/* The item with that key, added with its other members zero if there was none. */
void *map_obtain(struct map *map, const void *key) __attribute__((returns_nonnull));

enum { MAP_BURST = 32 };

/*
 * The same for up to MAP_BURST keys that lie `stride` bytes apart, giving their items' indexes. In
 * a large map it is several times as fast, as the cache misses overlap.
 */
void map_obtain_burst(struct map *map, const void *keys, size_t stride, size_t count,
                      uint32_t *indexes);

/* Whether the key is new. */
static inline bool map_add(struct map *map, const void *key)
{
    const size_t before = map->count;

    map_obtain(map, key);
    return map->count > before;
}

static inline void *map_item(const struct map *map, size_t index)
{
    return map->items + index * map->item_size;
}

static inline size_t map_index(const struct map *map, const void *item)
{
    return (size_t)((const char *)item - map->items) / map->item_size;
}

/* Puts the items in that order, in which map_item then gives them. */
void map_sort(struct map *map, int (*compare)(const void *, const void *, void *), void *context);

/* Both leave an empty map; map_clear keeps its memory. */
void map_clear(struct map *map);
void map_release(struct map *map);
