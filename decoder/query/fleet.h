/* How each probe, agent and poller is doing: last seen, gaps, drops, sampling and clock offset. */
#pragma once

#include "decoder/facts/scan.h"

/*
 * States are as of the end of `range`, or of now if that is earlier. Counts are of the batches
 * within it. NULL on failure.
 */
json_t *fleet_json(const struct traffic *traffic, struct span range, struct error *err);
