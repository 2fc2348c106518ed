/*
 * The values of one text record, by key. JSON and CSV both come down to this, with every value as
 * text, so that one piece of code checks them and one spelling is as good as another.
 */
#pragma once

#include "proto/text/records.h"

/* In the order in which writers usually give them, which text_key_find() counts on for speed. */
enum text_key {
    KEY_TYPE,
    KEY_ID,
    KEY_HOST,
    KEY_PROTO,
    KEY_LOCAL,
    KEY_REMOTE,
    KEY_ROLE,
    KEY_START,
    KEY_END,
    KEY_UID,
    KEY_USER,
    KEY_PID,
    KEY_PROGRAM,
    KEY_SCRIPT,
    KEY_JOB,
    KEY_PARENT,
    KEY_NAMESPACE,
    KEY_POD,
    KEY_NFS,
    KEY_SENT,
    KEY_RECEIVED,
    KEY_RETRANSMITTED,
    KEY_RTT_US,
    KEY_MIN_RTT_US,
    KEY_NETWORK_MS,
    KEY_WINDOW_MS,
    KEY_READER_MS,
    KEY_SEND_BUFFER_MS,
    KEY_APPLICATION_MS,
    KEY_SERVICE,
    KEY_DURATION,
    KEY_SRC_SITE,
    KEY_DST_SITE,
    KEY_CLIENT,
    KEY_DATASET,
    KEY_BYTES,
    KEY_LINK,
    KEY_TIME,
    KEY_IN_OCTETS,
    KEY_OUT_OCTETS,
    KEY_IN_DISCARDS,
    KEY_OUT_DISCARDS,
    KEY_SPEED,
    KEY_RESET,
    KEY_COUNT,
};

struct text_value {
    const char *text; /* ends in a NUL; NULL if the key is absent */
    size_t size;      /* 0: absent, null or empty */
};

struct text_fields {
    struct text_value values[KEY_COUNT];
    uint64_t nested; /* a bit for each key whose value is a JSON object or array */
};

extern const struct text_value text_keys[KEY_COUNT];

/* In any letter case; KEY_COUNT for an unknown name. The search starts at `guess`. */
enum text_key text_key_find(const char *name, size_t size, enum text_key guess);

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
