/*
 * The values of one text record, by key. JSON and CSV both come down to this, with every value as
 * text, so that one piece of code checks them and one spelling is as good as another.
 */
#pragma once

#include "proto/text/keys.h"
#include "proto/text/records.h"

struct text_fields {
    struct text_value values[KEY_COUNT];
    uint64_t nested; /* a bit for each key whose value is a JSON object or array */
};

enum text_status {
    TEXT_NOT_INPUT = -2, /* a line that only `dump` prints; the error says so */
    TEXT_WRONG = -1,
    TEXT_GOOD,
    TEXT_MISSED_POLL, /* no record, and no fault */
};

enum text_status text_fields_parse(const struct text_fields *fields, struct names *names,
                                   struct text_record *record, struct error *err);

/* Tells the visitor what is wrong with a line. */
void text_report(const struct text_visitor *visitor, size_t line, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Whether the line, after any spaces, starts with # or //. */
bool text_is_comment(const char *line);
