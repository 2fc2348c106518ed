/* A short list of strings, which it owns. Starts zeroed. */
#pragma once

#include <stdlib.h>

#include "common/memory.h"

struct word_list {
    char **words;
    size_t count;
};

/* Takes the word over. */
static inline void word_list_add(struct word_list *list, char *word)
{
    list->words = memory_resize(list->words, list->count + 1, sizeof *list->words);
    list->words[list->count++] = word;
}

static inline void word_list_release(const struct word_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->words[i]);
    free(list->words);
}
