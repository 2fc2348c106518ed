/* The shipper's loop: what goes next, how much at a time, and how long to wait after a failure. */
#pragma once

#include "ship/queue.h"
#include "ship/uplink.h"

/* Until the daemon is stopped. */
void shipper_run(struct queue *queue, struct uplink *uplink);

/* The files that are there now. Fails if any is left or set aside, unless it was stopped. */
int shipper_run_once(struct queue *queue, struct uplink *uplink, struct error *err);
