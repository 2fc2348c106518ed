/*
 * Where the fields of a packed message lie. protobuf-c packs and unpacks them; this only finds
 * their bounds, to end zstd blocks there and to reach a header without what follows it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { WIRE_HEAD_BYTES_MAX = 20 };

struct wire_field {
    uint64_t number;
    bool delimited;   /* a message, text or a column, rather than one number */
    size_t head_size; /* its tag and length */
    size_t size;      /* its content, which may reach past the bytes given */
};

/* Reads the head of the field at `data`. False if there is none within `size` bytes. */
bool wire_field_read(const uint8_t *data, size_t size, struct wire_field *field);
