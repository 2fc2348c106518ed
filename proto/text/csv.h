/*
 * Switch counters as CSV, as scripts and spreadsheets write it. libcsv parses it. The separator is
 * not guessed from the data: it is the one that splits the header into the names of our columns.
 */
#pragma once

#include "common/text_file.h"
#include "proto/text/records.h"

/* If the line is a header row, or is meant as one, the character between its cells; else 0. */
char text_csv_delimiter(const struct text_line *line);

/* Reads the header row `line`, then the rest. -1 if the file could not be read to its end. */
int text_csv_read(struct text_file *file, struct text_line *line, struct names *names,
                  const struct text_visitor *visitor, struct error *err);
