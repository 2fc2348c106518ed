/* A finished report for people, and for spreadsheets. */
#pragma once

#include "decoder/query/report.h"

void report_print_table(const struct report *report, const struct warnings *warnings, FILE *out);
void report_print_csv(const struct report *report, FILE *out);

/* "2026-03-02T14:00:00Z to 2026-03-02T14:05:00Z (5m)", to the millisecond. */
void span_print(struct span span, FILE *out);
