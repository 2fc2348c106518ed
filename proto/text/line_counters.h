/* Counters in the two formats that have a measurement on each line: InfluxDB's and Prometheus's. */
#pragma once

#include "proto/text/counters.h"

bool text_line_has_counters(const char *line);

/* Passes over a line of anything else. It cuts the line into pieces. */
void counter_table_add_line(struct counter_table *table, char *line, size_t number);
