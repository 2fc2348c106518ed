/* Lets old data go, by its age and by the size of the folder, and watches the disk. */
#pragma once

#include "decoder/archive/retention_clock.h"
#include "decoder/collector/folder_status.h"
#include "decoder/store/store.h"

/* Starts zeroed. */
struct retention {
    struct retention_clock clock;
    int64_t next_run_ns, next_measure_ns;
    bool failing;
    struct error failure;
};

/*
 * All upkeep of the archive and the store. Call it at least every few seconds: it works only when
 * that is due, and until then gives the last outcome again.
 */
int retention_run(struct retention *retention, struct archive *archive, struct store *store,
                  struct folder_status *status, struct error *err);

/* Expires the batches alone, for a start or a reload that found the disk full. */
void retention_make_room(struct archive *archive, const struct config *config);

void retention_release(struct retention *retention);
