/*
 * Rows to columns and back. Every column's values have 64 bits, so one piece of code serves them
 * all, led by a table for each kind of row (row_layouts.c). Flows alone are coded by hand.
 */
#pragma once

#include "proto/dictionary.h"

/* A message whose repeated fields each have room for `rows` values. */
void *columns_new(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t rows);

/* Leaves out the columns that hold only zeros. */
void columns_omit_zeros(ProtobufCMessage *message);

/* Puts back what was left out, which may be the whole message. NULL if a length is wrong. */
void *columns_restore(struct arena *arena, const ProtobufCMessageDescriptor *type, void *message,
                      size_t rows, struct error *err);

/* As integers, the doubles that are finite and not negative are those below infinity. */
#define VARIANCE_BITS_LIMIT UINT64_C(0x7ff0000000000000)

enum column_coding {
    COLUMN_NUMBER,
    COLUMN_VLAN,
    COLUMN_NAME,
    COLUMN_ADDRESS,
    COLUMN_START, /* a time, as a delta */
    COLUMN_END,   /* a time, as the duration since the COLUMN_START just before it */
};

struct column {
    const char *name;
    size_t message_offset; /* of its values' pointer */
    size_t row_offset, size;
    enum column_coding coding;
    uint64_t limit;  /* a number is below this; 0 if only its size limits it */
    int64_t unit_ns; /* of a time */
};

struct row_layout {
    const ProtobufCMessageDescriptor *type;
    size_t row_size;
    const struct column *columns;
    size_t column_count;
};

extern const struct row_layout path_layout, tally_layout, socket_layout, usage_layout,
    counter_layout, detail_layout;

/* What the rows of a batch being written share. */
struct encoder {
    struct arena arena;
    struct address_set addresses;
    struct name_set names;
};

/* The first step leaves tickets in the address columns; the second needs the addresses' indexes. */
void *rows_encode(const struct row_layout *layout, const void *rows, size_t count,
                  struct encoder *encoder);
void rows_finish(const struct row_layout *layout, void *message, size_t count,
                 const struct encoder *encoder);

/* Restores and checks the columns, and turns their codes into values, in place. */
void *rows_prepare(const struct row_layout *layout, void *message, size_t count,
                   const struct dictionary *dictionary, struct arena *arena, struct error *err);

/* Fills `rows` with `count` rows of a prepared message, from row `first` on. */
void rows_decode(const struct row_layout *layout, const void *message, size_t first, size_t count,
                 const struct dictionary *dictionary, void *rows);
