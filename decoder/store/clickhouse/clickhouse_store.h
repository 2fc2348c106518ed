/* Attributed flows and their rollups in ClickHouse. docs/clickhouse.md describes the tables. */
#pragma once

#include "decoder/store/store.h"

/* Needs no server until it is used. It borrows the URL. */
struct store *clickhouse_store_open(const struct store_url *url, const struct config *config,
                                    bool writes, struct error *err);

/* Questions answered from the store alone. The catalog gathers their facts. */
struct traffic clickhouse_traffic(struct store *store, struct catalog *catalog);

/*
 * Replaces the minutes within `range` that the catalog's probes cover. Those between them are
 * written, with their warnings, only where the store has nothing. Adds to `flow_rows`. Unless it
 * `overwrites`, it stops with STORE_REFUSED where the store has a link that the catalog lacks.
 */
int clickhouse_backfill(struct store *base, struct catalog *catalog, struct span range,
                        bool overwrites, uint64_t *flow_rows, struct error *err);
