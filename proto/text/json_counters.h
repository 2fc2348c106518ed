/* Switch counters in JSON: Telegraf's metrics, and the answers of Prometheus and InfluxQL. */
#pragma once

#include "proto/text/counters.h"

/* False if the object is none of them. Metrics that are no counters are passed over. */
bool counter_table_add_json(struct counter_table *table, const char *text, size_t size,
                            size_t line);
