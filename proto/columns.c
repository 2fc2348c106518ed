#include "proto/columns.h"

#include "common/memory.h"
#include "common/timestamp.h"

/* Columns are filled across this many rows at a time, which then stay in the first-level cache. */
enum { ROWS_PER_STRIP = 128 };

static uint64_t **values_at(const void *message, size_t offset)
{
    return (uint64_t **)((const char *)message + offset);
}

static size_t *length_of(void *message, const ProtobufCFieldDescriptor *field)
{
    return (size_t *)((char *)message + field->quantifier_offset);
}

void *columns_new(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t rows)
{
    void *message = arena_message(arena, type);

    for (size_t i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];

        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            /* The extra line keeps the same row of every column out of the same cache set. */
            *values_at(message, field->offset) = arena_alloc(arena, rows + 8, sizeof(uint64_t));
            *length_of(message, field) = rows;
        }
    }
    return message;
}

void columns_omit_zeros(ProtobufCMessage *message)
{
    for (size_t i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        size_t zeros = 0;

        if (field->label != PROTOBUF_C_LABEL_REPEATED)
            continue;

        const uint64_t *values = *values_at(message, field->offset);
        const size_t length = *length_of(message, field);
        while (zeros < length && values[zeros] == 0)
            zeros++;
        if (zeros == length)
            *length_of(message, field) = 0;
    }
}

void *columns_restore(struct arena *arena, const ProtobufCMessageDescriptor *type, void *message,
                      size_t rows, struct error *err)
{
    if (!message)
        message = arena_message(arena, type);
    for (size_t i = 0; i < type->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];

        if (field->label != PROTOBUF_C_LABEL_REPEATED)
            continue;

        const size_t length = *length_of(message, field);
        if (length == 0) {
            *values_at(message, field->offset) =
                memset(arena_alloc(arena, rows + 8, sizeof(uint64_t)), 0, rows * sizeof(uint64_t));
        } else if (length != rows) {
            error_format(err, "column %s.%s has %zu values for %zu rows", type->short_name,
                         field->name, length, rows);
            return NULL;
        }
    }
    return message;
}

/* Fails unless every value is below `limit`. */
static int column_check(const uint64_t *values, size_t rows, uint64_t limit, const char *name,
                        struct error *err)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < rows; i++)
        if (values[i] >= limit)
            return error_set(err, "column %s is out of range in row %zu", name, i);
    return 0;
}

/* Always inlined, so that each caller below gets a loop for one constant size. */
static inline __attribute__((always_inline)) void
gather_sized(uint64_t *values, const char *field, size_t stride, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++, field += stride) {
        if (size == sizeof(uint64_t))
            memcpy(&values[i], field, size);
        else
            values[i] = size == 1   ? *(const uint8_t *)field
                        : size == 2 ? *(const uint16_t *)field
                                    : *(const uint32_t *)field;
    }
}

static inline __attribute__((always_inline)) void
scatter_sized(const uint64_t *values, char *field, size_t stride, size_t count, size_t size)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++, field += stride) {
        if (size == 1)
            *(uint8_t *)field = (uint8_t)values[i];
        else if (size == 2)
            *(uint16_t *)field = (uint16_t)values[i];
        else if (size == 4)
            *(uint32_t *)field = (uint32_t)values[i];
        else
            memcpy(field, &values[i], size);
    }
}

static void gather(const struct column *column, uint64_t *values, const char *field, size_t stride,
                   size_t count, struct address_set *addresses)
{
    if (column->coding == COLUMN_ADDRESS)
        for (size_t i = 0; i < count; i++)
            values[i] = address_set_add(addresses, (const struct addr *)(field + i * stride));
    else if (column->size == 1)
        gather_sized(values, field, stride, count, 1);
    else if (column->size == 2)
        gather_sized(values, field, stride, count, 2);
    else if (column->size == 4)
        gather_sized(values, field, stride, count, 4);
    else
        gather_sized(values, field, stride, count, 8);
}

static void scatter(const struct column *column, const uint64_t *values, char *field, size_t stride,
                    size_t count, const struct addr *addresses)
{
    if (column->coding == COLUMN_ADDRESS)
        for (size_t i = 0; i < count; i++)
            *(struct addr *)(field + i * stride) = addresses[values[i]];
    else if (column->size == 1)
        scatter_sized(values, field, stride, count, 1);
    else if (column->size == 2)
        scatter_sized(values, field, stride, count, 2);
    else if (column->size == 4)
        scatter_sized(values, field, stride, count, 4);
    else
        scatter_sized(values, field, stride, count, 8);
}

static uint64_t time_in_range(uint64_t time_ns)
{
    return (int64_t)time_ns < 0 ? 0 : MIN_OF(time_ns, (uint64_t)TIME_MAX);
}

/* `ends` may be NULL. A clock that stepped back gives a duration of zero. */
static void encode_times(uint64_t *starts, uint64_t *ends, size_t count, uint64_t unit_ns)
{
    uint64_t before = 0;

    for (size_t i = 0; i < count; i++) {
        const uint64_t start = time_in_range(starts[i]) / unit_ns;

        starts[i] = start - before;
        before = start;
        if (ends) {
            const uint64_t end = (time_in_range(ends[i]) + unit_ns - 1) / unit_ns;

            ends[i] = end > start ? end - start : 0;
        }
    }
}

static int decode_times(uint64_t *starts, uint64_t *ends, size_t count, const struct column *column,
                        struct error *err)
{
    const uint64_t unit_ns = (uint64_t)column->unit_ns, latest = TIME_MAX / unit_ns;
    uint64_t start = 0;

    for (size_t i = 0; i < count; i++) {
        start += starts[i];
        if (start > latest || (ends && ends[i] > latest - start))
            return error_set(err, "column %s or its duration is outside 1970 to 2200 in row %zu",
                             column->name, i);
        starts[i] = start * unit_ns;
        if (ends)
            ends[i] = (start + ends[i]) * unit_ns;
    }
    return 0;
}

/* The values of the COLUMN_END that follows column `at`, if one does. */
static uint64_t *ends_after(const struct row_layout *layout, size_t at, const void *message)
{
    if (at + 1 == layout->column_count || layout->columns[at + 1].coding != COLUMN_END)
        return NULL;
    return *values_at(message, layout->columns[at + 1].message_offset);
}

void *rows_encode(const struct row_layout *layout, const void *rows, size_t count,
                  struct encoder *encoder)
{
    if (count == 0)
        return NULL;

    void *message = columns_new(&encoder->arena, layout->type, count);
    for (size_t first = 0; first < count; first += ROWS_PER_STRIP) {
        for (size_t at = 0; at < layout->column_count; at++) {
            const struct column *column = &layout->columns[at];

            gather(column, *values_at(message, column->message_offset) + first,
                   (const char *)rows + first * layout->row_size + column->row_offset,
                   layout->row_size, MIN_OF(count - first, (size_t)ROWS_PER_STRIP),
                   &encoder->addresses);
        }
    }
    for (size_t at = 0; at < layout->column_count; at++) {
        const struct column *column = &layout->columns[at];
        uint64_t *values = *values_at(message, column->message_offset);

        if (column->coding == COLUMN_START)
            encode_times(values, ends_after(layout, at, message), count, (uint64_t)column->unit_ns);
        for (size_t i = 0; column->coding == COLUMN_NAME && i < count; i++)
            values[i] = name_set_add(&encoder->names, (name_id)values[i]);
        for (size_t i = 0; column->coding == COLUMN_VLAN && i < count; i++)
            values[i] = (uint16_t)(values[i] + 1);
    }
    return message;
}

void rows_finish(const struct row_layout *layout, void *message, size_t count,
                 const struct encoder *encoder)
{
    if (!message)
        return;
    for (size_t at = 0; at < layout->column_count; at++) {
        uint64_t *values = *values_at(message, layout->columns[at].message_offset);

        for (size_t i = 0; layout->columns[at].coding == COLUMN_ADDRESS && i < count; i++)
            values[i] = encoder->addresses.index_of_ticket[values[i]];
    }
    columns_omit_zeros(message);
}

static int prepare_column(const struct row_layout *layout, size_t at, void *message, size_t count,
                          const struct dictionary *dictionary, struct error *err)
{
    const struct column *column = &layout->columns[at];
    uint64_t *values = *values_at(message, column->message_offset);

    switch (column->coding) {
    case COLUMN_NUMBER:
        if (column->limit == 0 && column->size == sizeof(uint64_t))
            return 0;
        return column_check(values, count,
                            column->limit ? column->limit : UINT64_C(1) << 8 * column->size,
                            column->name, err);
    case COLUMN_VLAN:
        if (column_check(values, count, UINT16_MAX + 1, column->name, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            values[i]--;
        return 0;
    case COLUMN_NAME:
        if (column_check(values, count, dictionary->name_count, column->name, err) < 0)
            return -1;
        for (size_t i = 0; i < count; i++)
            values[i] = dictionary->names[values[i]];
        return 0;
    case COLUMN_ADDRESS:
        return column_check(values, count, dictionary->address_count, column->name, err);
    case COLUMN_START:
        return decode_times(values, ends_after(layout, at, message), count, column, err);
    case COLUMN_END:
        break;
    }
    return 0;
}

void *rows_prepare(const struct row_layout *layout, void *message, size_t count,
                   const struct dictionary *dictionary, struct arena *arena, struct error *err)
{
    message = columns_restore(arena, layout->type, message, count, err);
    for (size_t at = 0; message && at < layout->column_count; at++)
        if (prepare_column(layout, at, message, count, dictionary, err) < 0)
            return NULL;
    return message;
}

void rows_decode(const struct row_layout *layout, const void *message, size_t first, size_t count,
                 const struct dictionary *dictionary, void *rows)
{
    for (size_t done = 0; done < count; done += ROWS_PER_STRIP) {
        const size_t strip_rows = MIN_OF(count - done, (size_t)ROWS_PER_STRIP);
        char *strip = (char *)rows + done * layout->row_size;

        /* With its padding zeroed, a row can be hashed or compared as bytes. */
        memset(strip, 0, strip_rows * layout->row_size);
        for (size_t at = 0; at < layout->column_count; at++) {
            const struct column *column = &layout->columns[at];

            scatter(column, *values_at(message, column->message_offset) + first + done,
                    strip + column->row_offset, layout->row_size, strip_rows,
                    dictionary->addresses);
        }
    }
}
