/*
 * Whether an answer is complete, as far as that depends on the question and not on the sources
 * alone. It adds warnings, and marks those that turn out not to touch this answer.
 */
#pragma once

#include "decoder/facts/scan.h"

/*
 * After the answer's own scan, which must have wanted the counters. `by_reason` has the answer's
 * bytes for each reason.
 */
void review_answer(const struct traffic *traffic, const struct query *query, struct span range,
                   enum scope scope, const struct volume by_reason[REASON_COUNT]);

/* A scan that only adds to an answer. It leaves no warning, and is false if it had one that
 * matters.
 */
bool scan_aside(const struct traffic *traffic, struct scan scan);
