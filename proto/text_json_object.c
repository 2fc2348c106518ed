#include "proto/text_json_object.h"

#include <endian.h>
#include <jansson.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>

#include "common/memory.h"

enum {
    /* A double holds Unix seconds to the microsecond, so both paths keep that much. */
    DECIMALS_KEPT = 6,
    NUMBER_TEXT_SIZE = 32,
    HUGE_NUMBERS_MAX = 16,
};

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static inline bool is_plain(char c)
{
    return c != '"' && c != '\\' && (uint8_t)c >= ' ' && (uint8_t)c < 0x80;
}

/* The first byte that is not plain. Eight at a time: a borrow only marks bytes after a true one. */
static inline char *skip_plain(char *at, const char *end)
{
    for (; end - at >= (ptrdiff_t)sizeof(uint64_t); at += sizeof(uint64_t)) {
        uint64_t word;

        memcpy(&word, at, sizeof word);
        word = le64toh(word);

        const uint64_t marks =
            (((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) | ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1)) |
             (word - EACH_BYTE(' ')) | word) &
            EACH_BYTE(0x80);
        if (marks)
            return at + __builtin_ctzll(marks) / 8;
    }
    while (is_plain(*at))
        at++;
    return at;
}

static inline char *skip_spaces(char *at)
{
    while (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')
        at++;
    return at;
}

static inline char *skip_digits(char *at)
{
    while (*at >= '0' && *at <= '9')
        at++;
    return at;
}

/* Of a number with a decimal point: "12.50" is 4, and "12.0" is 2. */
static size_t size_without_last_zeros(const char *text, size_t size)
{
    while (text[size - 1] == '0')
        size--;
    return size - (text[size - 1] == '.');
}

/* Each scan_ function gives the text after the value, or NULL to leave the object to jansson. */

static inline char *scan_string(char *at, const char *end, struct text_value *value)
{
    char *close = skip_plain(at + 1, end);

    *value = (struct text_value){at + 1, (size_t)(close - at - 1)};
    return *close == '"' ? close + 1 : NULL;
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
    if (end == point + 1 || end - point - 1 > DECIMALS_KEPT || value->size > (*at < '8' ? 10 : 9))
        return NULL;
    value->size = size_without_last_zeros(at, (size_t)(end - at));
    return end;
}

static inline char *scan_value(char *at, const char *end, struct text_value *value)
{
    if (*at == '"')
        return scan_string(at, end, value);
    if (*at >= '0' && *at <= '9')
        return scan_number(at, value);

    const char *word = *at == 't' ? "true" : *at == 'f' ? "false" : "null";
    *value = (struct text_value){at, *at == 'n' ? 0 : strlen(word)};
    return strncmp(at, word, strlen(word)) == 0 ? at + strlen(word) : NULL;
}

bool text_json_scan_flat(char *text, size_t size, struct text_fields *fields)
{
    const char *const end = text + size;
    char *at = skip_spaces(text);
    enum text_key guess = KEY_TYPE;
    uint32_t seen = 0;

    if (*at != '{')
        return false;
    memset(fields, 0, sizeof *fields);
    do {
        struct text_value name, value;

        at = skip_spaces(at + 1);
        if (*at != '"' || !(at = scan_string(at, end, &name)) || *(at = skip_spaces(at)) != ':' ||
            !(at = scan_value(skip_spaces(at + 1), end, &value)))
            return false;

        const enum text_key key = text_key_find(name.text, name.size, guess);
        if (key < KEY_COUNT) {
            if (seen & UINT32_C(1) << key)
                return false;
            seen |= UINT32_C(1) << key;
            fields->values[key] = value;
            guess = key + 1;
        }
    } while (*(at = skip_spaces(at)) == ',');
    if (*at != '}' || skip_spaces(at + 1) != end)
        return false;

    for (; seen; seen &= seen - 1) {
        const struct text_value *value = &fields->values[__builtin_ctz(seen)];

        text[value->text - text + (ptrdiff_t)value->size] = '\0';
    }
    return true;
}

/*
 * jansson stops at a whole number past 63 bits, as a switch's counter may be, and says where.
 * Puts that number in quotes.
 */
static char *with_number_quoted(const char *text, size_t *size, size_t end)
{
    size_t start = end;

    while (start > 0 && text[start - 1] >= '0' && text[start - 1] <= '9')
        start--;
    if (start == end || start == 0 || strchr("-+.eE", text[start - 1]))
        return NULL;

    char *quoted = memory_alloc(*size + 3, 1);
    memcpy(quoted, text, start);
    memcpy(quoted + start + 1, text + start, end - start);
    memcpy(quoted + end + 2, text + end, *size - end);
    quoted[start] = quoted[end + 1] = '"';
    *size += 2;
    return quoted;
}

static json_t *load_object(const char *text, size_t size, struct error *err)
{
    json_error_t cause;
    json_t *object;
    char *copy = NULL;

    for (int tries = 0; !(object = json_loadb(text, size, JSON_REJECT_DUPLICATES, &cause));
         tries++) {
        char *quoted = NULL;

        if (json_error_code(&cause) == json_error_numeric_overflow && tries < HUGE_NUMBERS_MAX)
            quoted = with_number_quoted(text, &size, (size_t)cause.position);
        if (!quoted) {
            error_format(err, "not valid JSON: %s%s", cause.text,
                         json_error_code(&cause) == json_error_invalid_utf8
                             ? "; save the file as UTF-8"
                             : "");
            break;
        }
        free(copy);
        text = copy = quoted;
    }
    free(copy);
    return object;
}

static struct text_value value_as_text(const json_t *value, char number[NUMBER_TEXT_SIZE])
{
    if (json_is_string(value))
        return (struct text_value){json_string_value(value), json_string_length(value)};

    if (json_is_boolean(value)) {
        snprintf(number, NUMBER_TEXT_SIZE, "%s", json_is_true(value) ? "true" : "false");
    } else if (json_is_integer(value)) {
        snprintf(number, NUMBER_TEXT_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (!json_is_real(value)) {
        *number = '\0';
    } else if (fabs(json_real_value(value)) > 0x1p53) {
        /* Digits are lost, so it stays in a form that is refused as a whole number. */
        snprintf(number, NUMBER_TEXT_SIZE, "%.16e", json_real_value(value));
    } else {
        snprintf(number, NUMBER_TEXT_SIZE, "%.*f", DECIMALS_KEPT, json_real_value(value));
        number[size_without_last_zeros(number, strlen(number))] = '\0';
    }
    return (struct text_value){number, strlen(number)};
}

static enum text_status parse_loaded(json_t *object, struct names *names,
                                     struct text_record *record, struct error *err)
{
    char numbers[KEY_COUNT][NUMBER_TEXT_SIZE];
    struct text_fields fields = {0};
    const char *name;
    json_t *value;

    if (!json_is_object(object))
        return error_set(err, "a record must be a JSON object");
    json_object_foreach(object, name, value)
    {
        const enum text_key key = text_key_find(name, strlen(name), KEY_TYPE);

        if (key == KEY_COUNT)
            continue;
        if (fields.values[key].text)
            return error_set(err, "\"%s\" is given twice", text_keys[key].text);
        fields.values[key] = value_as_text(value, numbers[key]);
        fields.nested |= (uint32_t)(json_is_object(value) || json_is_array(value)) << key;
    }
    return text_fields_parse(&fields, names, record, err);
}

enum text_status text_json_parse_general(const char *text, size_t size, struct names *names,
                                         struct text_record *record, struct error *err)
{
    json_t *object = load_object(text, size, err);
    const enum text_status status = object ? parse_loaded(object, names, record, err) : TEXT_WRONG;

    json_decref(object);
    return status;
}

enum text_status text_json_parse(char *text, size_t size, struct names *names,
                                 struct text_record *record, struct error *err)
{
    struct text_fields fields;

    if (text_json_scan_flat(text, size, &fields))
        return text_fields_parse(&fields, names, record, err);
    return text_json_parse_general(text, size, names, record, err);
}
