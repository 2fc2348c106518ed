/* Records as text: JSON, and for counters also CSV and line protocol. See docs/formats.md. */
#pragma once

#include <stdio.h>

#include "common/config.h"
#include "proto/batch.h"

/* An "id" of this and 16 hex digits is not hashed: it is the id itself, as `dump` prints it. */
#define TEXT_ID_PREFIX "wanprobe:"

#define TEXT_COUNTER_COLUMNS "time, in_octets and out_octets, or ifHCInOctets and ifHCOutOctets"

enum record_type { RECORD_SOCKET, RECORD_USAGE, RECORD_COUNTER };

struct text_record {
    enum record_type type;
    bool has_id;
    uint64_t id; /* a hash of the "id" key if it has one, else of the parsed content */
    uint64_t content_hash;
    union {
        struct socket_record socket; /* still open: end_ns is TIME_MAX */
        struct usage_record usage;
        struct counter_record counter;
    };
};

struct time_zone;

/* For a table of counters whose times have no offset from UTC. Without a zone they are refused. */
struct local_time_reader {
    int (*parse)(const struct time_zone *zone, const char *text, int64_t *time_ns,
                 struct error *err);
    const struct time_zone *zone;
};

struct text_visitor {
    void (*found)(void *context, const struct text_record *record);
    /* The message gives the line and the cause. Reading goes on with the next record. */
    void (*damaged)(void *context, const char *message);
    void *context;

    /* For counters that name a switch's port, or nothing, and not their link. Both may be NULL. */
    const struct config *config;
    const char *link;
    struct local_time_reader local_time;
};

/* Whether a file that starts so holds text records. */
bool text_records_recognise(const void *data, size_t size);

/* Reads to the end of `in`, in constant memory but for the names. */
void text_records_read(FILE *in, struct names *names, const struct text_visitor *visitor);

/* One line of JSON Lines, which it may overwrite: 1 for a record, 0 for none, -1 for an error. */
int text_record_parse(char *line, size_t size, struct names *names, struct text_record *record,
                      struct error *err);
