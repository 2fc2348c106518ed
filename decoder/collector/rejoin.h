/* Works off the time that waits to be joined, a bounded period at a time. */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/collector/collector.h"
#include "decoder/store/store.h"

/* Joins the latest pending period, or the latest of the oldest stretch. Gives 1, or 0 if none is
 * left, or -1. */
int rejoin_next(struct archive *archive, struct store *store, bool oldest,
                struct collector_status *status, struct error *err);

/* Makes the minutes pending that a shared store lacks: it is new, or was emptied, or they were
 * another collector's. */
int rejoin_unwritten(struct archive *archive, struct store *store, struct error *err);

/* Makes all time pending for which there are batches. */
int rejoin_everything(struct archive *archive, struct error *err);
