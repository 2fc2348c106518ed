/* For an empty answer: a condition's value that no traffic has may be a slip for one that some has.
 */
#pragma once

#include "decoder/facts/scan.h"

/* Adds a warning for each such condition. It scans once more, without the conditions. */
void suggest_near_values(const struct traffic *traffic, const struct query *query,
                         struct span range);
