#include "proto/wire.h"

#include <protobuf-c/protobuf-c.h>

bool wire_field_read(const uint8_t *data, size_t size, struct wire_field *field)
{
    uint64_t tag, value;
    const size_t tag_size = wire_varint_read(data, size, &tag);

    if (tag_size == 0)
        return false;

    const size_t value_size = wire_varint_read(data + tag_size, size - tag_size, &value);
    *field = (struct wire_field){.number = tag >> 3, .type = tag & 7, .head_size = tag_size};
    switch (field->type) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        field->size = value_size;
        return value_size > 0;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        field->size = sizeof(uint32_t);
        return true;
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        field->size = sizeof(uint64_t);
        return true;
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        field->delimited = true;
        field->head_size += value_size;
        field->size = value;
        return value_size > 0 && value <= INT64_MAX;
    default:
        return false;
    }
}

bool wire_field_take(struct bytes *rest, struct wire_field *field, struct bytes *content)
{
    if (!wire_field_read(rest->data, rest->size, field) ||
        field->size > rest->size - field->head_size)
        return false;
    *content = (struct bytes){rest->data + field->head_size, field->size};
    *rest =
        (struct bytes){content->data + field->size, rest->size - field->head_size - field->size};
    return true;
}
