#include "proto/sort.h"

#include <string.h>

static void sort_by_byte(const struct sort_item *from, struct sort_item *to, size_t count,
                         unsigned shift)
{
    uint32_t next[UINT8_MAX + 1] = {0}, start = 0;

    for (size_t i = 0; i < count; i++)
        next[(uint8_t)(from[i].key >> shift)]++;
    for (size_t byte = 0; byte <= UINT8_MAX; byte++) {
        const uint32_t size = next[byte];

        next[byte] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++)
        to[next[(uint8_t)(from[i].key >> shift)]++] = from[i];
}

void sort_by_key(struct sort_item *items, size_t count)
{
    struct sort_item *from = items, *to = items + count;
    uint64_t varying = 0;

    for (size_t i = 0; i < count; i++)
        varying |= items[i].key ^ items[0].key;
    while (varying) {
        const unsigned shift = (unsigned)__builtin_ctzll(varying);
        struct sort_item *sorted = to;

        sort_by_byte(from, to, count, shift);
        varying &= ~((uint64_t)UINT8_MAX << shift);
        to = from;
        from = sorted;
    }
    if (from != items)
        memcpy(items, from, count * sizeof *items);
}
