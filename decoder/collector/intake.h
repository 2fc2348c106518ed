/*
 * Files what waits in the inbox. The order makes a crash harmless: a dropped file is claimed by
 * renaming it, new files are written, then the index commits, then the originals go. Whatever is
 * met twice is a copy, and copies are dropped.
 */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/collector/collector.h"
#include "decoder/collector/upload_queue.h"

struct intake;

/* Borrows all three. The archive may be closed and opened again between runs. */
struct intake *intake_new(struct archive *archive, struct upload_queue *uploads,
                          const struct argument_list *forwards);

/* Accepts NULL. */
void intake_free(struct intake *intake);

/* Takes a bounded amount, and updates the status. Gives 1 if more is waiting, else 0, or -1. */
int intake_run(struct intake *intake, struct collector_status *status, struct error *err);
