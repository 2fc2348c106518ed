/* How many frames went between two addresses, to tell whether both directions show. */
#pragma once

#include "common/addr.h"
#include "common/map.h"

struct conversation {
    struct addr ends[2];
    uint64_t frames;
};

void conversations_add(struct map *conversations, const struct addr ends[2]);
uint64_t conversations_count_answered(const struct map *conversations);
