/*
 * Two runs may have metered the same packets: a capture replayed twice, or given beside its spool.
 * Runs that merely share an interval, as after a restart or with rotated captures, both count, so
 * the test is whether the times of their frames overlap.
 */
#pragma once

#include "decoder/input/catalog.h"

/* In each slot where runs of one feed overlap, marks the batches of all but the best. */
void supersede_overlapping_runs(struct catalog *catalog);
