/* A receiver serves several links. Each has its own files in the folder, and its own size limit. */
#pragma once

#include "probe/capture/run.h"
#include "probe/exports/receiver.h"

struct link_spools {
    struct spool **spools;
    size_t count;
};

/* `started_ns` is 0 for a replay. `spools` must stay where it is. */
struct receiver *link_spools_start(struct link_spools *spools, struct capture_run *capture,
                                   int64_t started_ns, struct error *err);

/* Finishes the receiver, which may be NULL, and logs its totals. */
int link_spools_finish(struct link_spools *spools, struct receiver *receiver, int64_t now_ns,
                       struct error *err);
