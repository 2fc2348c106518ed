/* Aligned columns for people. Cells are made printable, because they hold users' text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#include "common/error.h"

enum alignment { ALIGN_LEFT, ALIGN_RIGHT };

/* Starts zeroed. Add the columns, then the cells row by row. */
struct table {
    struct table_column *columns;
    size_t column_count;
    char **cells; /* the headings are the first row */
    size_t cell_count, cell_capacity;
};

void table_add_column(struct table *table, const char *heading, enum alignment alignment);

/* NULL shows as "-". */
void table_add_text(struct table *table, const char *text);
void table_add_cell(struct table *table, const char *format, ...) PRINTF_LIKE(2, 3);
void table_add_bytes(struct table *table, double bytes);
void table_add_rate(struct table *table, double bits_per_second);

/* "12.5%" of the whole, and a bar that is full for the whole. */
void table_add_percent(struct table *table, double part, double whole);
void table_add_bar(struct table *table, double part, double whole);

/* Prints it and leaves it empty. */
void table_print(struct table *table, FILE *out);

enum { PERCENT_TEXT_SIZE = 16 };

/* Never "0.0%" for something, nor "100.0%" for less than all. */
const char *percent_format(double part, double whole, char text[PERCENT_TEXT_SIZE]);

/* Whether the user's locale is UTF-8, so that block characters will show. */
bool terminal_has_unicode(void);

/* Replaces the locale, for a thread that prints for someone else's terminal. */
void terminal_assume_unicode(bool has_unicode);
