/* A stable radix sort of keys that stand for rows. It passes over bytes that all keys share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct sort_item {
    uint64_t key;
    uint32_t row;
};

/* `items` has room for twice `count`: the second half is scratch. */
void sort_by_key(struct sort_item *items, size_t count);
