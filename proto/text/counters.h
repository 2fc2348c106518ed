/*
 * Makes counter records of the rows that other pollers write. A row may have one port's reading,
 * those of several ports, or a single value, whose fellows come later in the file.
 */
#pragma once

#include "proto/text/headings.h"
#include "proto/text/records.h"

struct counter_row {
    size_t line, count;
    const struct heading *headings;
    char **cells;       /* NULL where empty; they may be overwritten */
    char delimiter;     /* a comma there is not a decimal one in numbers */
    bool has_one_value; /* so a reading is whole only at the end of the file */
};

bool counter_row_has_both_totals(const struct counter_row *row);

struct counter_table;

struct counter_table *counter_table_new(struct names *names, const struct text_visitor *visitor);

/* The visitor hears of anything wrong. */
void counter_table_add(struct counter_table *table, const struct counter_row *row);

/* Gives the readings that it still holds, and frees it. */
void counter_table_finish(struct counter_table *table);
