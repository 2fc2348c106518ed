/* The time that waits to be joined, which the index keeps. */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/store/store.h"

/* Adds it to `pending`, less what no join could change. Outside a transaction. */
void pending_read(struct archive *archive, struct span_set *pending);

/* Makes all the time that has batches wait. */
int pending_add_everything(struct archive *archive, struct error *err);

/* The same for the minutes that the store lacks, or has only in part or from an older release. */
int pending_add_unwritten(struct archive *archive, struct store *store, struct error *err);
