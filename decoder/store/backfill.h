/* Writing batches to a store without a collector. */
#pragma once

#include "decoder/store/store.h"

/*
 * Replaces the minutes within `range` that the catalog's probes cover. Those between them are
 * written, with their warnings, only where the store has nothing. Adds to `flow_rows`. Unless it
 * `overwrites`, it stops with STORE_REFUSED where the store has a link that the catalog lacks.
 */
int store_backfill(struct store *store, struct catalog *catalog, struct span range, bool overwrites,
                   uint64_t *flow_rows, struct error *err);
