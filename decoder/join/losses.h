/* What the sources missed, as warnings beside the answers that it touches. */
#pragma once

#include "decoder/join/join.h"

/* Gaps, dropped frames and agents' losses within the request's range and links. */
void losses_warn(const struct catalog *catalog, const struct join_request *request);

/* No probe covers what was asked about; `probed` is the time that they do. */
void losses_warn_of_no_data(struct warnings *warnings, struct span probed);
