/* The wanted links' loads, as finely as they are kept, with what their switches add. */
#pragma once

#include "decoder/query/load.h"

/* A switch's reading is judged by its neighbours, so this much is read beyond the time of interest.
 */
#define LOAD_MARGIN_NS (10 * NS_PER_MINUTE)

enum { BY_INTERVAL, BY_HOUR, LOAD_RESOLUTIONS };

struct load_history {
    const struct traffic *traffic;
    const struct query *query;
    struct span range;  /* that has been read */
    struct span warned; /* the part that has been warned of */
    bool only_warns;
    struct loads loads[LOAD_RESOLUTIONS]; /* by the hour only where nothing finer is kept */
};

/* Reads `range`, and warns of what is wrong with it. It must be released even if this fails. */
int load_history_read(struct load_history *history, const struct traffic *traffic,
                      const struct query *query, struct span range, struct error *err);

/* The same without warnings. */
int load_history_read_quietly(struct load_history *history, const struct traffic *traffic,
                              const struct query *query, struct span range, struct error *err);

/* Reads on to that time, without warnings. */
int load_history_extend(struct load_history *history, int64_t end_ns, struct error *err);

/* Last of all: warns of the counters, and of the extension as far as it turned out to matter. */
int load_history_warn(struct load_history *history, int64_t end_ns, struct error *err);

/* Call it after each read or extension whose loads are to be looked at, once warnings are in. */
void load_history_finish(struct load_history *history);
void load_history_release(struct load_history *history);
