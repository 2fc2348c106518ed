/*
 * Encoded intervals on their way to a slow sink. A thread of its own does the waiting, so that a
 * stalled disk keeps nobody from taking the meters' tables. What finds no room is refused.
 */
#pragma once

#include "proto/writer.h"

struct outbox;

/* It holds `limit_bytes`, or one interval of any size. */
struct outbox *outbox_start(struct batch_sink sink, size_t limit_bytes, struct error *err);

struct batch_sink outbox_sink(struct outbox *outbox);

/* The batches that were accepted but could not be written, since the last call. */
uint64_t outbox_take_lost(struct outbox *outbox);

/* Waits until all is written or lost, and frees the outbox. Fails if any was lost meanwhile. */
int outbox_finish(struct outbox *outbox, struct error *err);
