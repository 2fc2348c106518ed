/* Facts in ClickHouse, which keeps every flow too. docs/formats.md describes the tables. */
#pragma once

#include "decoder/store/store.h"

/* Needs no server until it is used. It borrows the URL. */
struct store *clickhouse_store_open(const struct store_url *url, const struct config *config,
                                    bool writes, struct error *err);
