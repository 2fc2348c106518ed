/* A router sends a flow's record when the flow ends or a timeout passes, so the present is short.
 */
#pragma once

#include "decoder/facts/scan.h"

/* The time for which a running receiver still awaits records; else empty. */
static inline struct span feed_awaited_span(const struct feed *feed)
{
    return (struct span){feed->known.end_ns - (feed->stopped ? 0 : feed->late_ns),
                         feed->known.end_ns};
}

/* Warns if the answer rests on such time. */
void late_exports_warn(const struct catalog *catalog, const struct query *query, struct span range);
