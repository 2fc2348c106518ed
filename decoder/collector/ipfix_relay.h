/*
 * Exports a collector's data folder continuously, from a thread of its own. IPFIX cannot take a
 * record back, so each minute is joined once, after its socket records have had time to arrive.
 */
#pragma once

#include "decoder/export/ipfix_session.h"

/* A zero stands for the default. */
struct ipfix_relay_settings {
    struct ipfix_settings session;
    int64_t delay_ns;
    int64_t since_ns; /* only for a folder that was never exported */
};

option_parser ipfix_parse_since;

/* clang-format off */
#define IPFIX_RELAY_OPTIONS(at)                                                                    \
    IPFIX_OPTIONS((at) + offsetof(struct ipfix_relay_settings, session)),                          \
    {"ipfix-delay", "T", option_duration,                                                   \
     (at) + offsetof(struct ipfix_relay_settings, delay_ns),                                       \
     "how long a minute waits for socket records (default: 2m)"},                                  \
    {"ipfix-since", "TIME", ipfix_parse_since,                                                     \
     (at) + offsetof(struct ipfix_relay_settings, since_ns),                                       \
     "where the folder's first export starts (default: now)"}
/* clang-format on */

struct ipfix_relay;

/* Leaves `relay` NULL if the settings name no destination. It borrows its arguments. */
int ipfix_relay_start(struct ipfix_relay **relay, const struct ipfix_relay_settings *settings,
                      const char *data_folder, struct error *err);

/* For the program's end: it calls daemon_stop. Accepts NULL. */
void ipfix_relay_stop(struct ipfix_relay *relay);
