/*
 * The columns of facts. One table drives --by, --where, grouping, every output, and both stores'
 * schemas, inserts and migrations.
 */
#pragma once

#include <jansson.h>

#include "common/error.h"
#include "decoder/facts/fact.h"

enum column_type {
    COLUMN_NAME,
    COLUMN_NUMBER,
    COLUMN_PROTOCOL,
    COLUMN_WORD, /* one of a fixed few */
    COLUMN_ADDRESS,
    COLUMN_TIME,
    COLUMN_FLAG,
    COLUMN_INTEGER, /* 64 bits, signed */
    COLUMN_AMOUNT,  /* 64 bits, unsigned */
    COLUMN_REAL,
};

/* What becomes of a column when rows are merged. A minimum passes over 0, which is unknown. */
enum merge { MERGE_KEY, MERGE_SUM, MERGE_MAX, MERGE_MIN };

/* Which columns a row has. The first four are of shares; the next six are each of one kind of fact.
 */
enum shape {
    SHAPE_FLOWS,
    SHAPE_DETAILS, /* all but addresses, sport and dport, which would make nearly a row a flow */
    SHAPE_OWNERS,
    SHAPE_USERS,
    SHAPE_LOADS,
    SHAPE_TALLIES,
    SHAPE_MOVERS,
    SHAPE_SUSPECTS,
    SHAPE_HEALTH,
    SHAPE_HANDSHAKES,
    SHAPE_SITES, /* of shares: those of users, with the sites and the dataset */
    SHAPE_COUNT,
};

struct column {
    const char *name;
    enum column_type type;
    size_t offset;   /* in struct fact, and so in struct share */
    unsigned shapes; /* a bit for each that has it */
    enum merge merge;
    bool of_the_wire;         /* known without a join */
    bool of_an_interval;      /* rows of a minute or more lack it */
    const char *const *words; /* by value; NULL stands for null */
    size_t word_count;
};

/* The dimensions, which users may name, come first. */
enum { DIMENSION_COUNT = 30, COLUMNS_MAX = 128, VALUE_TEXT_SIZE = 48 };

extern const struct column columns[];
extern const size_t column_count;

/* A bit for each of `columns`. */
typedef __uint128_t column_set;

#define FACT_COLUMN(member) column_bit_at(offsetof(struct fact, member))
#define SHARE_COLUMN(member) FACT_COLUMN(share.member)
#define COLUMN_IS(column, member) ((column)->offset == offsetof(struct share, member))

/* In the order of the table. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `column` is declared */
#define FOR_EACH_COLUMN(column, set)                                      \
    for (const struct column *column = column_after(NULL, set); (column); \
         (column) = column_after(column, set))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline const struct column *column_after(const struct column *column, column_set set)
{
    if (column)
        set &= ~(column_set)1 << (column - columns);

    const int skipped = (uint64_t)set ? 0 : 64;

    return set ? columns + skipped + __builtin_ctzll((uint64_t)(set >> skipped)) : NULL;
}

column_set column_bit_at(size_t offset);
column_set shape_columns(enum shape shape);
enum fact_kind shape_fact_kind(enum shape shape);

/* For any kind but shares, which have several. */
enum shape fact_shape(enum fact_kind kind);

/* Those that are no keys, and of these the ones that tell of TCP's health. */
column_set measure_columns(void);
column_set tcp_columns(void);

/* Those that tell times within a minute apart. */
column_set interval_columns(void);

/* In any letter case. The error lists them all. */
const struct column *dimension_find(const char *name, struct error *err);

const char *reason_name(enum reason reason);
const char *reason_meaning(enum reason reason);
const char *ledger_part_name(enum ledger_part part);
const char *source_kind_name(enum source_kind kind);

static inline size_t column_size(const struct column *column)
{
    if (column->type == COLUMN_ADDRESS)
        return sizeof(struct addr);
    if (column->type == COLUMN_FLAG)
        return sizeof(bool);
    return column->type < COLUMN_ADDRESS ? sizeof(uint32_t) : sizeof(uint64_t);
}

static inline bool column_is_text(const struct column *column)
{
    return column->type == COLUMN_NAME || column->type == COLUMN_WORD;
}

/* A constant size makes each copy one move. */
static inline void value_copy(void *to, const void *from, size_t size)
{
    if (size == sizeof(uint32_t))
        memcpy(to, from, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        memcpy(to, from, sizeof(uint64_t));
    else if (size == sizeof(struct addr))
        memcpy(to, from, sizeof(struct addr));
    else
        memcpy(to, from, sizeof(bool));
}

/* A value is the bytes of a member, at any alignment. `row` is a fact, or for its columns a share.
 */
static inline const void *column_value(const struct column *column, const void *row)
{
    return (const char *)row + column->offset;
}

static inline void column_set_value(const struct column *column, struct fact *fact,
                                    const void *value)
{
    memcpy((char *)fact + column->offset, value, column_size(column));
}

/* A dimension or text as people read it; NULL for null. The result may or may not be in `text`. */
const char *column_format(const struct column *column, const void *bytes, const struct names *names,
                          char text[VALUE_TEXT_SIZE]);
json_t *column_json(const struct column *column, const void *bytes, const struct names *names);

/* The reverse, for names and words. An unknown word is the column's first. */
uint32_t column_value_of_text(const struct column *column, const char *text, struct names *names);

/* An order of dimensions that does not depend on the order of the input. */
int column_compare(const struct column *column, const void *left, const void *right,
                   const struct names *names);

/* The same over several columns of two rows. */
int columns_compare(column_set set, const void *left, const void *right, const struct names *names);
