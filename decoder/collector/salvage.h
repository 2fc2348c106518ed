/* Only sound text records are stored: a bad line would mark every later answer as damaged. */
#pragma once

#include "common/files.h"

/*
 * NULL if the text is sound. Else its sound records as JSON Lines, which count once beside their
 * originals, and the first fault in `damage`. Free it.
 */
char *salvage_records(const struct mapped_file *text, size_t *size, struct error *damage);
