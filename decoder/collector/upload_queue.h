/*
 * Makes uploads durable by appending them to logs, and knows what waits in those. A lone upload is
 * synced at once; those that come during a sync share the next. Any thread may call any of this.
 */
#pragma once

#include "decoder/archive/upload_log.h"

struct upload_queue;

/* Counts the logs that an earlier run left in that data folder. */
struct upload_queue *upload_queue_new(const char *folder);

/* Accepts NULL. */
void upload_queue_free(struct upload_queue *queue);

/* Verified batches, whose times lie within `span`. On success they survive a power cut. */
int upload_queue_put(struct upload_queue *queue, struct bytes batches, struct span span,
                     struct error *err);

/* Ends the current log. Those with numbers below the result will not change again. */
uint64_t upload_queue_seal(struct upload_queue *queue);

/*
 * The logs up to that number have been filed. Their time counts as waiting until the second call,
 * which is for when the collector's own status has it as pending.
 */
void upload_queue_note_filed(struct upload_queue *queue, uint64_t number);
void upload_queue_forget_filed(struct upload_queue *queue);

struct waiting_uploads {
    uint64_t count, bytes;
    int64_t time_ns; /* how much time their batches cover */
};

struct waiting_uploads upload_queue_waiting(struct upload_queue *queue);
