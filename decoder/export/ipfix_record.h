/* Shares as IPFIX data records (RFC 7011), and the templates that describe them. */
#pragma once

#include "decoder/facts/scan.h"

enum {
    IPFIX_MESSAGE_HEADER_SIZE = 16,
    IPFIX_SET_HEADER_SIZE = 4,
    IPFIX_MESSAGE_MAX = 16384, /* holds a record with the longest names that we accept */
    IPFIX_PREAMBLE_RECORDS = 1,
};

struct ipfix_record {
    uint16_t template_id, size;
    const uint8_t *bytes;
};

/* Big-endian, in `size` bytes. Gives the place after it. */
static inline uint8_t *ipfix_put(uint8_t *at, uint64_t value, size_t size)
{
    for (size_t i = size; i-- > 0; value >>= 8)
        at[i] = (uint8_t)value;
    return at + size;
}

/*
 * The sets that a collector needs first: the templates, and a record that says that no count is to
 * be scaled. They fit the smallest message. Gives the place after them.
 */
uint8_t *ipfix_put_preamble(uint8_t *at, uint32_t domain);

struct ipfix_sink {
    int (*take)(void *context, const struct ipfix_record *record, struct error *err);
    void *context;
    size_t message_size; /* names are cut so that any record fits such a message */
};

struct ipfix_totals {
    struct volume volume;
    uint64_t records, names_cut;
};

/* Joins the catalog, and gives the sink the shares that a report of that query would sum. */
int ipfix_make_records(struct catalog *catalog, const struct query *query,
                       const struct ipfix_sink *sink, struct ipfix_totals *totals,
                       struct error *err);
