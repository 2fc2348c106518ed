/*
 * Which time to join next. The present is joined interval by interval, each once: as soon as all
 * sources have sent it, or after a short wait for those that have not. Earlier time is joined in
 * whole minutes, and waits for nothing.
 */
#pragma once

#include "decoder/collector/join_job.h"

/* Time that ended longer ago than this never waits. */
#define RECENT_NS NS_PER_MINUTE

struct recent_minute {
    struct period period;
    int64_t redo_after_ns; /* late data for it gathers until then */
};

/* Starts zeroed. */
struct schedule {
    struct recent_minute recent[4]; /* by their number; the clocks of probes may be ahead */
};

/* What the index says of the present. */
struct present {
    int64_t now_ns;
    int64_t sent_until_ns; /* by every source that is alive; TIME_MAX with none */
    int64_t slot_ns;       /* the probes' interval */
};

struct present present_read(struct archive *archive, int64_t now_ns);

/* Fills `jobs`, which has room for each recent minute, and takes those minutes from `pending`. */
size_t schedule_recent(struct schedule *schedule, struct present present, struct span_set *pending,
                       struct join_job *jobs);

/* Notes how a job of a recent minute went. */
void schedule_note(struct schedule *schedule, const struct join_job *job, int64_t now_ns);

/* Takes from `pending` the minutes for one job, at the end of its latest or earliest stretch. */
struct span schedule_earlier(struct archive *archive, struct span_set *pending, bool earliest);

/* Forgets what was joined piece by piece. */
void schedule_reset(struct schedule *schedule);
