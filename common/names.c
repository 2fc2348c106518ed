/* An open-addressed table of ids over text kept in blocks that never move. */
#include "common/names.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/text.h"

enum { BLOCK_BYTES = 16384, FIRST_SLOT_COUNT = 64 };

#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"

struct block {
    struct block *previous;
    size_t used, size;
    char text[];
};

struct name {
    const char *text;
    size_t size;
};

struct slot {
    uint32_t hash;
    name_id id; /* NAME_NONE: free */
};

struct names {
    struct name *by_id;
    size_t count, capacity;
    struct slot *slots; /* at most half are used */
    size_t slot_mask;
    struct block *block;
};

struct names *names_new(void)
{
    struct names *names = memory_alloc(1, sizeof *names);

    names->by_id = memory_reserve(NULL, &names->capacity, 1, sizeof *names->by_id);
    names->by_id[names->count++] = (struct name){0};
    names->slots = memory_alloc(FIRST_SLOT_COUNT, sizeof *names->slots);
    names->slot_mask = FIRST_SLOT_COUNT - 1;
    return names;
}

void names_free(struct names *names)
{
    if (!names)
        return;
    while (names->block) {
        struct block *previous = names->block->previous;

        free(names->block);
        names->block = previous;
    }
    free(names->by_id);
    free(names->slots);
    free(names);
}

static const char *keep_text(struct names *names, const char *text, size_t size)
{
    struct block *block = names->block;

    if (!block || block->size - block->used <= size) {
        const size_t block_size = MAX_OF(size + 1, (size_t)BLOCK_BYTES);

        block = memory_alloc(1, sizeof *block + block_size);
        block->previous = names->block;
        block->size = block_size;
        names->block = block;
    }
    char *copy = memcpy(block->text + block->used, text, size);
    block->used += size + 1;
    return copy;
}

static void double_slots(struct names *names)
{
    const size_t mask = names->slot_mask * 2 + 1;
    struct slot *slots = memory_alloc(mask + 1, sizeof *slots);

    for (size_t i = 0; i <= names->slot_mask; i++) {
        size_t at = names->slots[i].hash & mask;

        if (names->slots[i].id == NAME_NONE)
            continue;
        while (slots[at].id != NAME_NONE)
            at = (at + 1) & mask;
        slots[at] = names->slots[i];
    }
    free(names->slots);
    names->slots = slots;
    names->slot_mask = mask;
}

/* The slot that holds the text, or the free one where it belongs, with its hash filled in. */
static inline struct slot *find_slot(struct names *names, const char *text, size_t size,
                                     uint32_t hash)
{
    for (size_t at = hash;; at++) {
        struct slot *slot = &names->slots[at & names->slot_mask];
        const struct name *name = &names->by_id[slot->id];

        if (slot->id == NAME_NONE) {
            slot->hash = hash;
            return slot;
        }
        if (slot->hash == hash && name->size == size && memcmp(name->text, text, size) == 0)
            return slot;
    }
}

/* `valid` has room for three times `size`. */
static size_t make_valid(const char *text, size_t size, char *valid)
{
    char *out = valid;

    for (size_t at = 0; at < size;) {
        const size_t length = text[at] ? text_character_size(text + at, size - at) : 0;

        out = length ? mempcpy(out, text + at, length) : mempcpy(out, REPLACEMENT_CHARACTER, 3);
        at += length ? length : 1;
    }
    return (size_t)(out - valid);
}

static name_id add_unchecked_text(struct names *names, const char *text, size_t size)
{
    char *valid = memory_alloc(size, 3);
    const size_t valid_size = make_valid(text, size, valid);
    struct slot *slot =
        find_slot(names, valid, valid_size, (uint32_t)names_hash(valid, valid_size));

    if (slot->id == NAME_NONE) {
        names->by_id =
            memory_reserve(names->by_id, &names->capacity, names->count + 1, sizeof *names->by_id);
        names->by_id[names->count] = (struct name){keep_text(names, valid, valid_size), valid_size};
        slot->id = (name_id)names->count++;
    }
    const name_id id = slot->id;
    if (names->count > names->slot_mask / 2)
        double_slots(names);
    free(valid);
    return id;
}

name_id names_add_hashed(struct names *names, const char *text, size_t size, uint64_t hash)
{
    /* Only valid text is stored, so a name that is found needs no check. */
    const name_id id = find_slot(names, text, size, (uint32_t)hash)->id;
    return id != NAME_NONE ? id : add_unchecked_text(names, text, size);
}

name_id names_add_sized(struct names *names, const char *text, size_t size)
{
    return text && size ? names_add_hashed(names, text, size, names_hash(text, size)) : NAME_NONE;
}

name_id names_add(struct names *names, const char *text)
{
    return text ? names_add_sized(names, text, strlen(text)) : NAME_NONE;
}

const char *names_text(const struct names *names, name_id id)
{
    return id == NAME_NONE ? NULL : names->by_id[id].text;
}

size_t names_count(const struct names *names)
{
    return names->count;
}

int names_compare(const struct names *names, name_id a, name_id b)
{
    if (a == b || !a || !b)
        return COMPARE(a, b);
    return strcmp(names_text(names, a), names_text(names, b));
}
