#include "proto/unpack.h"

#include <endian.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* A column is read a block at a time. The value that starts last in one may be read past it. */
enum { BLOCK_BYTES = 64, REACH_BYTES = BLOCK_BYTES + sizeof(uint32_t) };
enum { CONTINUES = 0x80, LANES = 4, UNPACKED_BYTES_MAX = 192 << 20 };

typedef int8_t vector_8 __attribute__((vector_size(16)));
typedef uint32_t vector_32 __attribute__((vector_size(16)));
typedef uint64_t vector_64 __attribute__((vector_size(16)));
typedef uint64_t wide_lanes __attribute__((vector_size(LANES * sizeof(uint64_t)), aligned(8)));

#define EACH_BYTE UINT64_C(0x0101010101010101)

static void *take(struct arena *arena, size_t count, size_t size)
{
    return arena->total + count * size > UNPACKED_BYTES_MAX ? NULL
                                                            : arena_alloc(arena, count, size);
}

static inline uint64_t load_word(const uint8_t *at)
{
    uint64_t word;

    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

/* Bit i is set if byte i of the 16 is followed by more of its varint. */
static inline unsigned continuing_bytes(const uint8_t *at)
{
#ifdef __SSE2__
    return (unsigned)_mm_movemask_epi8(_mm_loadu_si128((const __m128i *)at));
#else
    unsigned bits = 0;

    for (unsigned i = 0; i < 16; i++)
        bits |= (unsigned)(at[i] >= CONTINUES) << i;
    return bits;
#endif
}

static size_t count_varints(const uint8_t *data, size_t size)
{
    enum { ROUNDS = 8 }; /* the sum of all lanes fits a byte */
    size_t count = size, at = 0;

    while (size - at >= ROUNDS * sizeof(vector_8)) {
        vector_8 sums = {0}, bytes;

#pragma GCC unroll 8
        for (unsigned i = 0; i < ROUNDS; i++, at += sizeof bytes) {
            memcpy(&bytes, data + at, sizeof bytes);
            sums -= bytes < 0;
        }
        count -= (((vector_64)sums)[0] + ((vector_64)sums)[1]) * EACH_BYTE >> 56;
    }
    for (; at < size; at++)
        count -= data[at] >= CONTINUES;
    return count;
}

static inline void widen_bytes(const uint8_t *restrict bytes, uint64_t *restrict values)
{
    for (unsigned i = 0; i < BLOCK_BYTES; i++)
        values[i] = bytes[i];
}

/* Each word starts with a varint, and becomes its value. */
static inline vector_32 squeeze(vector_32 words)
{
    const vector_32 ends = ~words & 0x80808080;

    words &= ends ^ (ends - 1);
    words = (words & 0x007f007f) | (words & 0x7f007f00) >> 1;
    return (words & 0x3fff) | words >> 16 << 14;
}

/*
 * Varints of up to four bytes, whose last bytes are the bits of `ends`. Their lengths cannot be
 * predicted, so this neither branches on them nor waits for one value to find the next.
 */
static inline size_t read_short(const uint8_t *block, uint64_t ends, uint64_t *values)
{
    uint32_t words[BLOCK_BYTES + LANES];
    size_t count = 0;

    for (uint64_t starts = (ends << 1 | 1) & ~UINT64_C(0) >> __builtin_clzll(ends); starts;
         starts &= starts - 1) {
        uint32_t word;

        memcpy(&word, block + (unsigned)__builtin_ctzll(starts), sizeof word);
        words[count++] = le32toh(word);
    }
    memset(words + count, 0, sizeof(vector_32));
    for (size_t i = 0; i < count; i += LANES) {
        vector_32 lanes;

        memcpy(&lanes, words + i, sizeof lanes);
        *(wide_lanes *)(values + i) = __builtin_convertvector(squeeze(lanes), wide_lanes);
    }
    return count;
}

/*
 * Reads the varints that end within the block, and returns where the next starts: NULL if there is
 * none, or one that is too long. It may write up to LANES values more.
 */
static inline const uint8_t *read_block(const uint8_t *block, uint64_t **values)
{
    uint64_t more = 0;

#pragma GCC unroll 4
    for (unsigned at = 0; at < BLOCK_BYTES; at += 16)
        more |= (uint64_t)continuing_bytes(block + at) << at;
    if (!more) {
        widen_bytes(block, *values);
        *values += BLOCK_BYTES;
        return block + BLOCK_BYTES;
    }
    if (!~more)
        return NULL;

    const int unended = __builtin_clzll(~more);
    const uint8_t *next = block + BLOCK_BYTES - unended;
    const uint64_t ended = more << unended;

    if (!(ended & ended >> 1 & ended >> 2 & ended >> 3)) {
        *values += read_short(block, ~more, *values);
        return next;
    }
    for (size_t size; block < next; block += size)
        if (!(size = wire_varint_read(block, (size_t)(next - block), (*values)++)))
            return NULL;
    return next;
}

static bool read_varints(const uint8_t *at, const uint8_t *end, uint64_t *values)
{
    uint8_t tail[2 * REACH_BYTES];

    while (end - at >= REACH_BYTES)
        if (!(at = read_block(at, &values)))
            return false;

    const size_t size = (size_t)(end - at);

    memset(tail, CONTINUES, sizeof tail);
    for (at = memcpy(tail, at, size); at < tail + size;)
        if (!(at = read_block(at, &values)))
            return false;
    return true;
}

/* Two at a time, which the room after a column allows. */
static void undo_zigzag(uint64_t *values, size_t count)
{
    values[count] = 0;
    for (vector_64 *pair = (vector_64 *)values; (uint64_t *)pair < values + count; pair++)
        *pair = *pair >> 1 ^ -(*pair & 1);
}

static bool unpack_column(struct arena *arena, ProtobufCType type, const uint8_t *data, size_t size,
                          uint64_t **column, size_t *length)
{
    const bool fixed = type == PROTOBUF_C_TYPE_DOUBLE || type == PROTOBUF_C_TYPE_FIXED64;
    const size_t count = fixed ? size / sizeof(uint64_t) : count_varints(data, size);
    uint64_t *values = take(arena, count + LANES, sizeof *values);

    if (!values || !count)
        return false;
    *column = values;
    *length = count;
    if (fixed) {
        for (size_t i = 0; i < count; i++)
            values[i] = load_word(data + i * sizeof *values);
        return size % sizeof *values == 0;
    }
    if (!read_varints(data, data + size, values))
        return false;
    if (type == PROTOBUF_C_TYPE_SINT64)
        undo_zigzag(values, count);
    return type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_SINT64;
}

static bool unpack_number(ProtobufCType type, const struct wire_field *field, const uint8_t *data,
                          void *member)
{
    uint64_t value;

    if (type == PROTOBUF_C_TYPE_FIXED64 && field->type == PROTOBUF_C_WIRE_TYPE_64BIT) {
        *(uint64_t *)member = load_word(data);
        return true;
    }
    if (field->type != PROTOBUF_C_WIRE_TYPE_VARINT || !wire_varint_read(data, field->size, &value))
        return false;
    if (type == PROTOBUF_C_TYPE_UINT64 || type == PROTOBUF_C_TYPE_INT64)
        *(uint64_t *)member = value;
    else if (type == PROTOBUF_C_TYPE_UINT32 || type == PROTOBUF_C_TYPE_ENUM)
        *(uint32_t *)member = (uint32_t)value;
    else if (type == PROTOBUF_C_TYPE_BOOL && field->size == 1)
        *(protobuf_c_boolean *)member = value != 0;
    else
        return false;
    return true;
}

static char *unpack_text(struct arena *arena, const uint8_t *data, size_t size)
{
    char *text = take(arena, size + 1, 1);

    if (text) {
        memcpy(text, data, size);
        text[size] = '\0';
    }
    return text;
}

/* Takes the whole run of fields with this number off the front. */
static bool unpack_texts(struct arena *arena, uint32_t number, struct bytes *rest, char ***texts,
                         size_t *count)
{
    struct wire_field field;
    struct bytes content;

    for (struct bytes ahead = *rest;
         wire_field_take(&ahead, &field, &content) && field.number == number;)
        ++*count;
    if (!(*texts = take(arena, *count, sizeof **texts)))
        return false;
    for (size_t i = 0; i < *count; i++)
        if (!wire_field_take(rest, &field, &content) || !field.delimited ||
            !((*texts)[i] = unpack_text(arena, content.data, content.size)))
            return false;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the schema, which has no cycle */
static void *unpack_usual(struct arena *arena, const ProtobufCMessageDescriptor *type,
                          struct bytes rest)
{
    const ProtobufCFieldDescriptor *declared = type->fields, *after = declared + type->n_fields;
    char *message = arena_message(arena, type);
    bool usual = true;

    for (; usual && rest.size; declared++) {
        const struct bytes from_field = rest;
        struct wire_field field;
        struct bytes content;

        if (!wire_field_take(&rest, &field, &content))
            return NULL;
        while (declared < after && declared->id != field.number)
            declared++;
        if (declared == after)
            return NULL;

        const bool repeated = declared->label == PROTOBUF_C_LABEL_REPEATED;
        void *member = message + declared->offset, *length = message + declared->quantifier_offset;

        if (!field.delimited) {
            usual = !repeated && unpack_number(declared->type, &field, content.data, member);
        } else if (declared->flags & PROTOBUF_C_FIELD_FLAG_PACKED) {
            usual =
                unpack_column(arena, declared->type, content.data, content.size, member, length);
        } else if (declared->type == PROTOBUF_C_TYPE_STRING && repeated) {
            rest = from_field;
            usual = unpack_texts(arena, declared->id, &rest, member, length);
        } else if (declared->type == PROTOBUF_C_TYPE_STRING) {
            usual = (*(char **)member = unpack_text(arena, content.data, content.size));
        } else {
            usual = declared->type == PROTOBUF_C_TYPE_MESSAGE && !repeated &&
                    (*(void **)member = unpack_usual(arena, declared->descriptor, content));
        }
    }
    return usual ? message : NULL;
}

static void *allocate(void *arena, size_t size)
{
    return take(arena, 1, size);
}

static void free_nothing(void *arena, void *memory)
{
    (void)arena, (void)memory;
}

void *unpack_message(struct arena *arena, const ProtobufCMessageDescriptor *type,
                     struct bytes packed)
{
    ProtobufCAllocator allocator = {allocate, free_nothing, arena};

    return unpack_usual(arena, type, packed)
               ?: protobuf_c_message_unpack(type, &allocator, packed.size, packed.data);
}
