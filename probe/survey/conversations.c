#include "probe/survey/conversations.h"

void conversations_add(struct map *conversations, const struct addr ends[2])
{
    ((struct conversation *)map_obtain(conversations, ends))->frames++;
}

uint64_t conversations_count_answered(const struct map *conversations)
{
    uint64_t frames = 0;

    for (size_t i = 0; i < conversations->count; i++) {
        const struct conversation *it = map_item(conversations, i);
        const struct addr reverse[2] = {it->ends[1], it->ends[0]};

        frames += map_find(conversations, reverse) ? it->frames : 0;
    }
    return frames;
}
