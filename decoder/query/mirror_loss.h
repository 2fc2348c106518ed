/*
 * The switch's counters as a witness of a link's mirror. A switch refreshes them only now and then,
 * so a reading is of some moment shortly before it was taken, and only a difference that no such
 * moments explain is a loss.
 */
#pragma once

#include "decoder/facts/scan.h"

/* What a link's probe saw, in steps of time. */
struct probe_totals {
    name_id link;
    struct span range; /* a little more than the question's, as readings are of earlier moments */
    int64_t step_ns;
    struct map steps;
};

struct probe_totals probe_totals_make(name_id link, struct span range, int64_t step_ns);
void probe_totals_release(struct probe_totals *totals);
void probe_totals_add(struct probe_totals *totals, const struct fact *tally);

struct mirror_loss {
    double bytes; /* 0 if none is proved */
    double switch_bytes;
    struct span span; /* that was compared */
};

/* With DIRECTION_NONE, of both directions. Call it once all tallies are added. */
struct mirror_loss mirror_loss_find(struct probe_totals *totals, const struct catalog *catalog,
                                    enum direction direction, struct span range);

/*
 * The part of `within` for which a witness of the link, no worse than `worst`, has all the batches
 * of every point that ever runs.
 */
struct span_set link_sound_time(const struct catalog *catalog, name_id link, struct span within,
                                enum measured_by worst);
