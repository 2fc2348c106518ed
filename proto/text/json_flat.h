/*
 * The fast path, for what collectors write: one flat JSON object of plain ASCII. It takes only what
 * the general path would read the same: no string that needs trimming, for one. It is 12 to 15
 * times as fast as jansson.
 *
 * A writer repeats its keys, order and spacing on every line. So the scanner remembers the text
 * that led from each key's value to the next value, and mostly passes it with one comparison.
 */
#pragma once

#include "common/text_file.h"
#include "proto/text/fields.h"

enum {
    /* A double holds Unix seconds to the microsecond, so both paths keep that much. */
    JSON_DECIMALS_KEPT = 6,
    JSON_LEAD_BYTES_MAX = 31,
};

/* The text before a value, such as `, "user": `. */
struct json_lead {
    char text[JSON_LEAD_BYTES_MAX + 1];
    uint32_t size;     /* 0: none is known */
    enum text_key key; /* KEY_COUNT for an unknown one */
};

/* Starts zeroed. */
struct json_scanner {
    struct json_lead first, after[KEY_COUNT + 1];
    struct text_fields fields; /* of the last object that it took */
    uint64_t filled;           /* a bit for each of those values */
};

/*
 * It overwrites the text only if it returns true. A NUL must follow the text, and TEXT_SLACK_BYTES
 * that may be read must follow that.
 */
bool text_json_scan_flat(struct json_scanner *scanner, char *text, size_t size);

/* Of a number with a decimal point: "12.50" is 4, and "12.0" is 2. */
static inline size_t size_without_last_zeros(const char *text, size_t size)
{
    while (text[size - 1] == '0')
        size--;
    return size - (text[size - 1] == '.');
}
