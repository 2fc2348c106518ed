#pragma once

#include "decoder/query/suspects.h"

/* After an empty line, a table of the largest, with a fix for each. Nothing if there are none. */
void print_suspects(const struct map *suspects, const struct catalog *catalog, FILE *out);
