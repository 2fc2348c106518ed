/*
 * Reads the switch ports of the configured links by SNMP, into batches of counter records.
 *
 *     poller = poller_new(&settings, &err);
 *     poller_start(poller, sink, &err);
 *     ...
 *     poller_stop(poller, &err);
 *     poller_free(poller);
 *
 * A switch that fails is logged, gives no reading, and is tried again at the next interval.
 */
#pragma once

#include "common/config.h"
#include "common/timestamp.h"
#include "proto/writer.h"

#define POLLER_INTERVAL_NS (30 * NS_PER_SECOND)

struct poller_settings {
    const struct config *config; /* must outlive the poller */
    const char *link;            /* NULL: every link that has a switch */
    int64_t interval_ns;         /* divides a day */
};

struct poller;

/* Whether any link has a switch. Without one, poller_new() fails. */
bool poller_is_configured(const struct config *config);

/* Checks the settings and reads the secrets, but sends nothing. */
struct poller *poller_new(const struct poller_settings *settings, struct error *err);

/* Accepts NULL. A poller that was started must be stopped first. */
void poller_free(struct poller *poller);

size_t poller_link_count(const struct poller *poller);

/* Polls on threads of its own, of which one calls the sink. A poller runs only once. */
int poller_start(struct poller *poller, struct batch_sink sink, struct error *err);

/* False if a started poller's writing has been stuck for intervals: for a watchdog. */
bool poller_is_writing(const struct poller *poller);

/* Abandons open requests and writes the last batch. Fails if that was not written. */
int poller_stop(struct poller *poller, struct error *err);

/* Instead of the two above: reads every port now. Fails if any gave no reading. */
int poller_run_once(struct poller *poller, struct batch_sink sink, struct error *err);

/* How many links have not answered at all. For a poller that has stopped. */
size_t poller_silent_count(const struct poller *poller);
