/*
 * What a continuous export remembers in the data folder: which minute it is at, that minute's
 * records, and how many of them have arrived. The records are kept because a second join could
 * find other owners, and the export could then not go on from the middle.
 */
#pragma once

#include "decoder/export/ipfix_record.h"

struct ipfix_outbox {
    char *folder;
    int64_t minute_ns;  /* all before it has been sent */
    uint64_t delivered; /* of that minute's records */
};

/* A new one starts at `first_ns`. Release it after a failure too. */
int ipfix_outbox_open(struct ipfix_outbox *outbox, const char *data_folder, int64_t first_ns,
                      struct error *err);
void ipfix_outbox_release(struct ipfix_outbox *outbox);
int ipfix_outbox_save(const struct ipfix_outbox *outbox, struct error *err);

/* Moves on to that minute, and lets the records go. */
int ipfix_outbox_advance(struct ipfix_outbox *outbox, int64_t minute_ns, struct error *err);

bool ipfix_outbox_is_filled(const struct ipfix_outbox *outbox);

/* With the minute's records. It stays unfilled if there are none. */
int ipfix_outbox_fill(const struct ipfix_outbox *outbox, struct catalog *catalog,
                      size_t message_size, struct error *err);

/* Gives the sink the records that have not been delivered. */
int ipfix_outbox_read(const struct ipfix_outbox *outbox, const struct ipfix_sink *sink,
                      struct error *err);
