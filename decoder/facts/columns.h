/* The ways to slice traffic. One table drives --by, --where, grouping and every output. */
#pragma once

#include <jansson.h>

#include "common/error.h"
#include "decoder/facts/share.h"

enum dimension_type {
    DIMENSION_NAME,
    DIMENSION_NUMBER,
    DIMENSION_PROTOCOL,
    DIMENSION_WORD, /* one of a fixed few */
    DIMENSION_ADDRESS,
    DIMENSION_TIME,
};

struct dimension {
    const char *name;
    enum dimension_type type;
    bool of_the_wire;         /* known without a join */
    size_t offset;            /* in struct share */
    const char *const *words; /* by value; NULL stands for null */
    size_t word_count;
};

enum { DIMENSION_COUNT = 25, VALUE_TEXT_SIZE = 48 };

extern const struct dimension dimensions[DIMENSION_COUNT];

#define DIMENSION_IS(dimension, member) ((dimension)->offset == offsetof(struct share, member))

/* In any letter case. The error lists them all. */
const struct dimension *dimension_find(const char *name, struct error *err);

const char *reason_name(enum reason reason);
const char *reason_meaning(enum reason reason);

static inline size_t dimension_size(const struct dimension *dimension)
{
    if (dimension->type == DIMENSION_ADDRESS)
        return sizeof(struct addr);
    return dimension->type == DIMENSION_TIME ? sizeof(int64_t) : sizeof(uint32_t);
}

/* A value is the bytes of the share's member, at any alignment. */
static inline const void *dimension_value(const struct dimension *dimension,
                                          const struct share *share)
{
    return (const char *)share + dimension->offset;
}

/* As people read it; NULL for null. The result may or may not be in `text`. */
const char *dimension_text(const struct dimension *dimension, const void *bytes,
                           const struct names *names, char text[VALUE_TEXT_SIZE]);
json_t *dimension_json(const struct dimension *dimension, const void *bytes,
                       const struct names *names);

/* The reverse, for names and words. An unknown word is the dimension's first. */
uint32_t dimension_value_of_text(const struct dimension *dimension, const char *text,
                                 struct names *names);

/* An order that does not depend on the order of the input. */
int dimension_compare(const struct dimension *dimension, const void *left, const void *right,
                      const struct names *names);
