/* Keeps the archive small: merges its little files, and lets the old ones go. */
#pragma once

#include "decoder/archive/archive.h"

/* Does a bounded amount of work. Time that waits to be joined keeps its files. */
int upkeep_run(struct archive *archive, struct error *err);

/* The time for which there still are batches with flows. */
void upkeep_held_time(struct archive *archive, struct span_set *held);
