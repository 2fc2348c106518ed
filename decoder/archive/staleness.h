/* Compares the generations of a data folder's files, to find the time that a reader must doubt. */
#pragma once

#include "decoder/archive/archive.h"

/*
 * For a reader, before it starts a transaction. Adds to `stale` the time for which the rollups are
 * out of date and the batches can answer, and sets the archive's `lost`. Fails if the index is old.
 * `unattended`: no collector may have examined the files.
 */
int staleness_find(struct archive *archive, bool unattended, struct span_set *stale,
                   struct error *err);

/* For an answer from the rollups, after staleness_find. */
void staleness_warn_of_loss(const struct archive *archive, struct span range,
                            struct warnings *warnings);
