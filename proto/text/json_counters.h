/* Switch counters in other programs' JSON: Telegraf's metrics, and the answers of Prometheus. */
#pragma once

#include "proto/text/counters.h"

/* False if the object is neither. Metrics that are no counters are passed over. */
bool counter_table_add_json(struct counter_table *table, const char *text, size_t size,
                            size_t line);
