#include "proto/text/json_flat.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* Signed, so that "below a space" also catches what is not ASCII. */
typedef int8_t block __attribute__((vector_size(16)));

_Static_assert(JSON_LEAD_BYTES_MAX + 1 == 2 * sizeof(block), "a lead is two blocks");
_Static_assert(TEXT_SLACK_BYTES >= 2 * sizeof(block), "two blocks may be read at the NUL");

static inline block block_at(const char *at)
{
    block bytes;

    memcpy(&bytes, at, sizeof bytes);
    return bytes;
}

/* A bit for each byte for which a comparison held. */
static inline uint32_t marks_of(block held)
{
#ifdef __SSE2__
    return (uint32_t)_mm_movemask_epi8((__m128i)held);
#else
    uint32_t marks = 0;

    for (size_t i = 0; i < sizeof held; i++)
        marks |= (uint32_t)(held[i] & 1) << i;
    return marks;
#endif
}

static inline char *skip_plain(char *at)
{
    for (;; at += sizeof(block)) {
        const block bytes = block_at(at);
        const uint32_t marks = marks_of((bytes == '"') | (bytes == '\\') | (bytes < ' '));

        if (marks)
            return at + __builtin_ctz(marks);
    }
}

static inline char *skip_digits(char *at)
{
    for (;; at += sizeof(block)) {
        const block bytes = block_at(at);
        const uint32_t marks = marks_of((bytes < '0') | (bytes > '9'));

        if (marks)
            return at + __builtin_ctz(marks);
    }
}

static inline char *skip_spaces(char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

/* Each scan_ function gives the text after what it read, or NULL to leave the object to jansson. */

static inline char *scan_string(char *at, struct text_value *value)
{
    char *close = skip_plain(at + 1);

    *value = (struct text_value){at + 1, (size_t)(close - at - 1)};
    return *close == '"' && at[1] != ' ' && close[-1] != ' ' ? close + 1 : NULL;
}

static inline char *scan_number(char *at, struct text_value *value)
{
    char *point = skip_digits(at);

    *value = (struct text_value){at, (size_t)(point - at)};
    if (*at == '0' && value->size > 1)
        return NULL;
    if (*point != '.')
        return point;

    /* From 8e9 on, a double no longer holds six decimals. */
    char *end = skip_digits(point + 1);
    if (end == point + 1 || end - point - 1 > JSON_DECIMALS_KEPT ||
        value->size > (*at < '8' ? 10 : 9))
        return NULL;
    value->size = size_without_last_zeros(at, (size_t)(end - at));
    return end;
}

static inline char *scan_value(char *at, struct text_value *value)
{
    if (*at == '"')
        return scan_string(at, value);
    if (*at >= '0' && *at <= '9')
        return scan_number(at, value);

    const char *word = *at == 't' ? "true" : *at == 'f' ? "false" : "null";
    *value = (struct text_value){at, *at == 'n' ? 0 : strlen(word)};
    return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

static inline bool lead_repeats(const struct json_lead *lead, const char *at)
{
    const uint32_t same =
        marks_of(block_at(at) == block_at(lead->text)) |
        marks_of(block_at(at + sizeof(block)) == block_at(lead->text + sizeof(block))) << 16;

    return lead->size && !(~same & ((UINT32_C(1) << lead->size) - 1));
}

static char *scan_new_lead(char *start, char opener, struct json_lead *lead)
{
    struct text_value name;
    char *at = skip_spaces(start);

    if (*at != opener || *(at = skip_spaces(at + 1)) != '"' || !(at = scan_string(at, &name)) ||
        *(at = skip_spaces(at)) != ':')
        return NULL;
    at = skip_spaces(at + 1);
    memcpy(lead->text, start, sizeof lead->text);
    lead->size = at - start <= JSON_LEAD_BYTES_MAX ? (uint32_t)(at - start) : 0;
    lead->key = text_key_find(name.text, name.size, lead->key);
    return at;
}

/* Gives the text after the last member. */
static inline char *scan_members(struct json_scanner *scanner, char *at)
{
    for (struct json_lead *lead = &scanner->first;; lead = &scanner->after[lead->key]) {
        const bool first = lead == &scanner->first;
        struct text_value value;

        if (lead_repeats(lead, at) && at[lead->size] > ' ')
            at += lead->size;
        else if (!first && *skip_spaces(at) != ',')
            return at;
        else if (!(at = scan_new_lead(at, first ? '{' : ',', lead)))
            return NULL;
        if (!(at = scan_value(at, &value)))
            return NULL;
        if (lead->key == KEY_COUNT)
            continue;
        if (scanner->filled & UINT64_C(1) << lead->key)
            return NULL;
        scanner->filled |= UINT64_C(1) << lead->key;
        scanner->fields.values[lead->key] = value;
    }
}

bool text_json_scan_flat(struct json_scanner *scanner, char *text, size_t size)
{
    struct text_value *const values = scanner->fields.values;
    const uint64_t filled_before = scanner->filled;

    scanner->filled = 0;

    char *at = scan_members(scanner, text);

    for (uint64_t stale = filled_before & ~scanner->filled; stale; stale &= stale - 1)
        values[__builtin_ctzll(stale)] = (struct text_value){0};
    if (!at || *(at = skip_spaces(at)) != '}' || skip_spaces(at + 1) != text + size)
        return false;
    for (uint64_t keys = scanner->filled; keys; keys &= keys - 1) {
        const struct text_value *value = &values[__builtin_ctzll(keys)];

        text[value->text - text + (ptrdiff_t)value->size] = '\0';
    }
    return true;
}
