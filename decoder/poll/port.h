/* The switch port that carries one link, by the IF-MIB (RFC 2863). */
#pragma once

#include "common/config.h"
#include "proto/records.h"

/* What tells whether two readings belong to one run of the counters. */
struct port_state {
    int64_t monotonic_ns;
    uint32_t index;
    bool has_uptime;
    uint32_t uptime_ticks, discontinuity_ticks; /* hundredths of a second */
    uint64_t in_octets, out_octets;
};

bool port_was_reset(const struct port_state *before, const struct port_state *after);

struct port;

/* Checks the link's keys and reads its secrets. See struct snmp_settings for the rest. */
struct port *port_new(const struct link_config *link, int64_t timeout_ns, int stop_fd,
                      struct error *err);
void port_free(struct port *port);

/* Fills all but `link`. */
int port_read(struct port *port, struct counter_record *reading, struct error *err);
