/* One IPFIX transport session: packs records into numbered messages, and paces them. */
#pragma once

#include "decoder/export/ipfix_output.h"
#include "decoder/export/ipfix_record.h"

/* A zero stands for the default. */
struct ipfix_settings {
    struct ipfix_output_target target;
    uint64_t records_per_second, mtu, domain;
};

option_parser ipfix_parse_positive, ipfix_parse_mtu;

/* Rows for an option table whose struct has the settings at offset `at`. */
/* clang-format off */
#define IPFIX_OPTIONS(at)                                                                          \
    {"ipfix", "HOST:PORT", ipfix_output_parse_target, (at) + offsetof(struct ipfix_settings, target),    \
     "send flows to an IPFIX collector over UDP; or tcp://HOST:PORT"},                             \
    {"ipfix-rate", "N", ipfix_parse_positive,                                                      \
     (at) + offsetof(struct ipfix_settings, records_per_second),                                   \
     "records a second (default: 20000 over UDP, no limit over TCP)"},                             \
    {"ipfix-mtu", "BYTES", ipfix_parse_mtu, (at) + offsetof(struct ipfix_settings, mtu),           \
     "the largest IP packet over UDP (default: 1400)"},                                            \
    {"ipfix-domain", "N", ipfix_parse_positive, (at) + offsetof(struct ipfix_settings, domain),    \
     "the observation domain ID (default: 1)"}
/* clang-format on */

struct ipfix_session;

/* Connects and sends the templates. It borrows the settings. */
struct ipfix_session *ipfix_session_open(const struct ipfix_settings *settings, struct error *err);

/* Accepts NULL. Records since the last flush may be lost. */
void ipfix_session_close(struct ipfix_session *session);

/* After a failure of the sink or of a flush, the session can only be asked and closed. */
struct ipfix_sink ipfix_session_sink(struct ipfix_session *session);

/* Sends what it holds, and waits for it to arrive. */
int ipfix_session_flush(struct ipfix_session *session, struct error *err);

/* How many of all the records that it took have arrived, as far as the transport tells. */
uint64_t ipfix_session_delivered(struct ipfix_session *session);

/* A whole session, of the shares that a report of that query would sum. */
int ipfix_export(struct catalog *catalog, const struct query *query,
                 const struct ipfix_settings *settings, struct ipfix_totals *totals,
                 struct error *err);
