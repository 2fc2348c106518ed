/* A finished report for people, and for spreadsheets. */
#pragma once

#include "decoder/cli/table.h"
#include "decoder/query/report.h"

/* A column for each of the query's dimensions. */
void report_add_headings(struct table *table, const struct query *query);

void report_print_table(const struct report *report, const struct warnings *warnings, FILE *out);
void report_print_csv(const struct report *report, FILE *out);
