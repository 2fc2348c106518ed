/*
 * Finds the objects in JSON Lines, in an array, or simply one after another, however they are laid
 * out on lines. It holds one object at a time, and a broken one costs only itself.
 *
 * jansson parses the objects, but cannot find them: its streaming reader stops for good at the
 * first broken record, or at a counter past 63 bits, and would lose the rest of the file.
 */
#pragma once

#include "common/text_file.h"
#include "proto/text/records.h"

/* Whether JSON records start on this line. */
bool text_json_starts(const char *line);

/* Reads `line`, then the rest of the file. -1 if the file could not be read to its end. */
int text_json_read(struct text_file *file, struct text_line *line, struct names *names,
                   const struct text_visitor *visitor, struct error *err);
