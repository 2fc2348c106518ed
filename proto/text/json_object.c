#include "proto/text/json_object.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "common/memory.h"
#include "common/text.h"

enum { HUGE_NUMBERS_MAX = 16 };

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

json_t *text_json_load(const char *text, size_t size, struct error *err)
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

/* " ny" would be another site than "ny", and look the same in every answer. */
static struct text_value trimmed_string(json_t *value)
{
    char *copy = memory_strdup(json_string_value(value));

    json_string_set_nocheck(value, text_trim(copy));
    free(copy);
    return (struct text_value){json_string_value(value), json_string_length(value)};
}

struct text_value text_json_value(json_t *value, char number[JSON_NUMBER_TEXT_SIZE])
{
    if (json_is_string(value))
        return trimmed_string(value);

    if (json_is_boolean(value)) {
        snprintf(number, JSON_NUMBER_TEXT_SIZE, "%s", json_is_true(value) ? "true" : "false");
    } else if (json_is_integer(value)) {
        snprintf(number, JSON_NUMBER_TEXT_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (!json_is_real(value)) {
        *number = '\0';
    } else if (fabs(json_real_value(value)) > 0x1p53) {
        /* Digits are lost, so it stays in a form that is refused as a whole number. */
        snprintf(number, JSON_NUMBER_TEXT_SIZE, "%.16e", json_real_value(value));
    } else {
        snprintf(number, JSON_NUMBER_TEXT_SIZE, "%.*f", JSON_DECIMALS_KEPT, json_real_value(value));
        number[size_without_last_zeros(number, strlen(number))] = '\0';
    }
    return (struct text_value){number, strlen(number)};
}

static enum text_status parse_loaded(json_t *object, struct names *names,
                                     struct text_record *record, struct error *err)
{
    char numbers[KEY_COUNT][JSON_NUMBER_TEXT_SIZE];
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
        fields.values[key] = text_json_value(value, numbers[key]);
        fields.nested |= (uint64_t)(json_is_object(value) || json_is_array(value)) << key;
    }
    return text_fields_parse(&fields, names, record, err);
}

enum text_status text_json_parse_general(const char *text, size_t size, struct names *names,
                                         struct text_record *record, struct error *err)
{
    json_t *object = text_json_load(text, size, err);
    const enum text_status status = object ? parse_loaded(object, names, record, err) : TEXT_WRONG;

    json_decref(object);
    return status;
}

enum text_status text_json_parse(struct json_scanner *scanner, char *text, size_t size,
                                 struct names *names, struct text_record *record, struct error *err)
{
    if (text_json_scan_flat(scanner, text, size))
        return text_fields_parse(&scanner->fields, names, record, err);
    return text_json_parse_general(text, size, names, record, err);
}
