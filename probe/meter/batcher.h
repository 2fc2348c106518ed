/*
 * Meters' tables to batches. A table is copied into its interval's rows at once, so a meter never
 * waits for another meter. The interval is written when no more is expected for it, or when too
 * many wait: whatever comes for it after that makes another batch, and the totals stay right.
 */
#pragma once

#include "probe/meter/interval_table.h"
#include "probe/meter/recorder.h"

struct batcher;

struct batcher *batcher_new(const struct meter_settings *settings, enum meter_clock clock,
                            size_t flow_limit, struct batch_sink sink, struct error *err);
void batcher_free(struct batcher *batcher);

/* These two may be called from any thread. */
void batcher_add_loss(struct batcher *batcher, const struct loss *loss);
bool batcher_failed(const struct batcher *batcher);

void batcher_add_table(struct batcher *batcher, const struct interval_table *table);

/* The lowest number of a version that waiting intervals use; UINT64_MAX without any. */
uint64_t batcher_oldest_version(const struct batcher *batcher);

/* `positions_ns` says where each meter was before the tables were collected. */
void batcher_write_due(struct batcher *batcher, const int64_t *positions_ns, unsigned count);

/* Writes the rest. Fails if any write of a replay did, or one of these. */
int batcher_finish(struct batcher *batcher, struct error *err);
