/*
 * Files what waits in the inbox. The order makes a crash harmless: new files are written, then the
 * index commits, then the originals go. Whatever is met twice is a copy, and copies are dropped.
 */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/collector/collector.h"

/* Takes a bounded amount. Gives 1 if more is waiting, else 0, or -1. Adds to the status's counts.
 */
int intake_run(struct archive *archive, const struct argument_list *forwards,
               struct collector_status *status, struct error *err);

/* At the start: lists stored files that the index lacks, and forgets those that are gone. */
int intake_reconcile(struct archive *archive, struct error *err);
