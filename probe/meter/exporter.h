/*
 * Tables to batches. An interval table is copied into its interval's rows at once, so a meter never
 * waits for another meter. The interval is written when no more is expected for it, or when too
 * many wait: whatever comes for it after that makes another batch, and the totals stay right.
 */
#pragma once

#include "probe/meter/interval_table.h"
#include "probe/meter/recorder.h"

struct exporter;

struct exporter *exporter_new(const struct meter_settings *settings, enum meter_clock clock,
                              size_t flow_limit, struct batch_sink sink, struct error *err);
void exporter_free(struct exporter *exporter);

/* These two may be called from any thread. */
void exporter_add_loss(struct exporter *exporter, const struct loss *loss);
bool exporter_failed(const struct exporter *exporter);

void exporter_add_table(struct exporter *exporter, const struct interval_table *table);

/* The lowest number of a version that waiting intervals use; UINT64_MAX without any. */
uint64_t exporter_oldest_version(const struct exporter *exporter);

/* `positions_ns` says where each meter was before the tables were collected. */
void exporter_write_due(struct exporter *exporter, const int64_t *positions_ns, unsigned count);

/* Writes the rest. Fails if any write of a replay did, or one of these. */
int exporter_finish(struct exporter *exporter, struct error *err);
