/* CSV that is safe to open in a spreadsheet and to print on a terminal. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "common/error.h"

struct csv {
    FILE *out;
    bool in_row;
};

/* NULL is an empty field. Text that a spreadsheet would run as a formula gets a ' before it. */
void csv_add_text(struct csv *csv, const char *text);
void csv_add_number(struct csv *csv, const char *format, ...) PRINTF_LIKE(2, 3);
void csv_end_row(struct csv *csv);
