/*
 * One link's intervals. A record is spread over those that it covers, however late it comes: an
 * interval that was written already gets another batch, and batches add up. Time is covered only
 * while the router is heard from, so that a router that has stopped does not look like an idle
 * link.
 */
#pragma once

#include "probe/exports/interval_rows.h"
#include "probe/exports/record.h"
#include "probe/meter/recorder.h"

struct timeline;

/* `link` may be NULL. `started_ns` is when a live receiver began to listen, and 0 for a replay. */
struct timeline *timeline_new(const struct meter_settings *settings, const char *link,
                              struct names *names, int64_t started_ns, struct batch_sink sink,
                              struct error *err);

void timeline_add(struct timeline *timeline, const struct link_traffic *traffic);
void timeline_add_counter(struct timeline *timeline, struct counter_record counter);
void timeline_add_loss(struct timeline *timeline, const struct lost_exports *lost);

/* What came since then in that direction, and may have been a copy, was one. */
void timeline_drop_copies(struct timeline *timeline, enum direction direction, int64_t since_ns);

void timeline_hear(struct timeline *timeline, int64_t now_ns);

/* Live only: writes what is due. */
void timeline_tick(struct timeline *timeline, int64_t now_ns);

/* Whether a replay's write has failed; timeline_finish says why. */
bool timeline_failed(const struct timeline *timeline);

/* Writes the rest, and frees the timeline. */
int timeline_finish(struct timeline *timeline, int64_t now_ns, struct error *err);
