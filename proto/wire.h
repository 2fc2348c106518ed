/*
 * Where the fields of a packed message lie: to end zstd blocks there, to reach a header without
 * what follows it, and for the fast unpacker.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WIRE_VARINT_BYTES_MAX = 10, WIRE_HEAD_BYTES_MAX = 2 * WIRE_VARINT_BYTES_MAX };

struct bytes {
    const uint8_t *data;
    size_t size;
};

struct wire_field {
    uint64_t number;
    uint8_t type;     /* ProtobufCWireType */
    bool delimited;   /* a message, text or a column, rather than one number */
    size_t head_size; /* its tag and length */
    size_t size;      /* its content, which may reach past the bytes given */
};

/* Returns the bytes that it takes, or 0 if it does not end within `size` or in time. */
static inline size_t wire_varint_read(const uint8_t *data, size_t size, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < size && i * 7 < 64; i++) {
        *value |= (uint64_t)(data[i] & 0x7f) << i * 7;
        if (data[i] < 0x80)
            return i + 1;
    }
    return 0;
}

/* Returns the bytes that it takes, which are at most WIRE_VARINT_BYTES_MAX. */
static inline size_t wire_varint_write(uint8_t *data, uint64_t value)
{
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        data[size++] = (uint8_t)(value | 0x80);
    data[size++] = (uint8_t)value;
    return size;
}

/* Reads the head of the field at `data`. False if there is none within `size` bytes. */
bool wire_field_read(const uint8_t *data, size_t size, struct wire_field *field);

/* Takes a whole field off the front of `rest`. */
bool wire_field_take(struct bytes *rest, struct wire_field *field, struct bytes *content);
