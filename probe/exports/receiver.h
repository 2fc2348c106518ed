/* Datagrams in, batches out: gives each to its router's decoder, and the records to its links. */
#pragma once

#include "probe/exports/record.h"
#include "probe/meter/recorder.h"

struct receiver;

/*
 * Gives the links that a receiver would serve, to be freed: settings->link, or else all that have
 * an exporter. A replay may serve one link without, whose name may be NULL.
 */
const char **receiver_choose_links(const struct meter_settings *settings, bool live, size_t *count,
                                   struct error *err);

/*
 * `started_ns` is 0 for a replay. In the headers that the sink gets, `link` is 1 for the first of
 * the links, and so on. Live, each link calls the sink from a thread of its own.
 */
struct receiver *receiver_new(const struct meter_settings *settings, const char *const *links,
                              size_t link_count, int64_t started_ns, struct batch_sink sink,
                              struct error *err);

/* In the order of their arrival. */
void receiver_take(struct receiver *receiver, const struct datagram *datagram);

/* From a capture. A datagram that the snap length or fragmentation cut is read as far as it goes.
 */
void receiver_take_packet(struct receiver *receiver, uint32_t link_type,
                          const struct packet *packet);

/* Live: often. `dropped` is what the sockets have dropped since the last call. */
void receiver_tick(struct receiver *receiver, int64_t now_ns, uint64_t dropped);

/* Whether a replay's write has failed; receiver_finish says why. */
bool receiver_failed(const struct receiver *receiver);

/* See saved_state.h. There is news when a template or rate has changed since the last save. */
bool receiver_has_news(const struct receiver *receiver);
char *receiver_save(struct receiver *receiver);
int receiver_restore(struct receiver *receiver, const char *text, size_t size, int64_t now_ns,
                     struct error *err);

struct receiver_totals {
    uint64_t datagrams, records;
    uint64_t ignored; /* datagrams of other senders */
};

struct receiver_totals receiver_totals(const struct receiver *receiver);

/* Writes the rest, and frees the receiver. `now_ns` is INT64_MAX for a replay. */
int receiver_finish(struct receiver *receiver, int64_t now_ns, struct error *err);
