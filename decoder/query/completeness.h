/*
 * Whether an answer is complete, as far as that depends on the question and not on the sources
 * alone. It adds warnings, and marks those that turn out not to touch this answer.
 */
#pragma once

#include "decoder/facts/scan.h"

/*
 * After the answer's own scan, which must have wanted the counters. `by_reason` has the answer's
 * bytes for each reason. `least_bytes` is the smallest figure that it gives for an owner, or
 * UINT64_MAX if it has none, or only those that matter beside the total.
 */
void completeness_check(const struct traffic *traffic, const struct query *query, struct span range,
                        enum scope scope, const struct volume by_reason[REASON_COUNT],
                        uint64_t least_bytes);

/* Whether rows of this question change when a byte finds its owner. */
bool query_groups_by_owner(const struct query *query);
