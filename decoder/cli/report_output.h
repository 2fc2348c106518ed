/* A finished report for people, and for spreadsheets. */
#pragma once

#include "decoder/query/report.h"

void report_print_table(const struct report *report, const struct warnings *warnings, FILE *out);
void report_print_csv(const struct report *report, FILE *out);
