/*
 * Flows meet their owners: the batches of a span of time in, facts out. The join walks through time
 * one slot at a time, a slot being the probes' interval. It holds the socket records of that slot
 * and its margins, and one batch of flows, so its memory does not follow the length of the input.
 * It has no state but its arguments, so spans can be joined on any thread.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/join/unmatched.h"

/* Facts come in the order of their slots. Adds to the catalog's warnings. `unmatched` may be NULL.
 */
int join_run(struct catalog *catalog, const struct scan *scan, struct unmatched *unmatched,
             struct error *err);

/* Questions answered by joining all that a catalog has. */
struct traffic traffic_of_catalog(struct catalog *catalog);
