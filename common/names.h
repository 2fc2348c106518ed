/*
 * Interned strings. Records hold small ids instead of text, so they compare and hash as integers.
 * A table belongs to one thread at a time.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/hash.h"

typedef uint32_t name_id;

enum { NAME_NONE = 0 }; /* unknown: null in JSON. Other ids count up from 1. */

struct names;

struct names *names_new(void);
void names_free(struct names *names);

/* NULL and "" are NAME_NONE. Bytes that are not valid UTF-8, and NUL, are stored as U+FFFD. */
name_id names_add(struct names *names, const char *text);
name_id names_add_sized(struct names *names, const char *text, size_t size);

static inline uint64_t names_hash(const char *text, size_t size)
{
    return hash_bytes(text, size, 0);
}

/* For a caller that has the names_hash() of the text, which is not empty. */
name_id names_add_hashed(struct names *names, const char *text, size_t size, uint64_t hash);

/* NULL for NAME_NONE. The text stays where it is until the table is freed. */
const char *names_text(const struct names *names, name_id id);

/* By their text; NAME_NONE comes first. */
int names_compare(const struct names *names, name_id a, name_id b);

/* One more than the largest id. */
size_t names_count(const struct names *names);
