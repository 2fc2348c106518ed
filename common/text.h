/* Users' text: names of programs and files may hold any bytes, and must stay text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* A copy that is safe on a terminal: control characters and invalid UTF-8 become \xNN. */
char *text_printable(const char *text);

/* The terminal columns that printable text takes. */
size_t text_width(const char *text);

/* The length of the valid UTF-8 character at `text`, or 0 if there is none within `size` bytes. */
size_t text_character_size(const char *text, size_t size);

static inline bool text_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);

/* Appends to a list for a message, "a, b, c", which ends in "..." once `size` is used up. */
void text_list_add(char *list, size_t size, const char *word);

/* How many letters must be added, dropped or changed to make one word the other, in any case. */
size_t text_distance(const char *a, const char *b);
