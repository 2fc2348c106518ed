/* How much crossed each link in each direction, step by step. */
#pragma once

#include "decoder/facts/scan.h"

struct load_point {
    int64_t start_ns;
    struct volume seen;
    uint64_t copied_bytes; /* of those, the mirror's copies */
    double copied_part;    /* the same, with what its neighbours say */
    double unseen_bytes;   /* what the switch counted beyond that */
    int64_t switch_ns;     /* of the step, the time that the switch's counters cover */
};

struct load_series {
    struct load_key {
        name_id link;
        uint32_t direction;
    } key;
    int64_t step_ns;
    int64_t least_ns;   /* a step of which less is known says nothing of how full the link was */
    bool described;     /* the next four are set */
    unsigned fcs_bytes; /* that the switch counts beside each frame */
    unsigned overhead_bytes; /* that the line carries beside it */
    uint64_t speed_bps;      /* 0: unknown */
    struct span_set covered; /* by the link's probes */
    struct map points;       /* only steps with traffic; once finished, in order of time */
};

struct loads {
    const struct catalog *catalog;
    int64_t step_ns, least_ns;
    struct map series;
    struct span_set left_out; /* time that is taken as not covered, as other loads have it */
};

void loads_init(struct loads *loads, const struct catalog *catalog, int64_t step_ns);
void loads_release(struct loads *loads);

/* Shares, or those of FACT_LOAD. */
void loads_add(struct loads *loads, const struct share *shares, size_t count);

/* What the probes saw of a finished series of shorter steps, in those that start within `range`. */
void loads_add_series(struct loads *loads, const struct load_series *fine, struct span range);

/* After all shares: a tally of PART_COPIED. */
void loads_add_copies(struct loads *loads, const struct fact *tally);

/* After those: fills in from the link's counters what the mirror or the probe lost. */
void loads_add_switch(struct loads *loads, name_id link, struct span range);

/* Orders the series by link and direction, and their points by time. */
void loads_finish(struct loads *loads);

/* Takes back copies and the switches' part, for when time has been added since loads_finish. */
void loads_reopen(struct loads *loads);

static inline const struct load_point *load_point_at(const struct load_series *series, size_t index)
{
    return map_item(&series->points, index);
}

/* The index of the first point that starts at that time or later. */
size_t load_seek(const struct load_series *series, int64_t time_ns);

/* Averages over the time within `span` for which there is data. `span` is of whole steps. */
struct load_average {
    double seconds;  /* 0: there is none */
    double seen_bps; /* of frames, as in every other answer */
    double unseen_bps;
    double occupied_bps;  /* both, less copies, with the checksums, preambles and gaps */
    double deviation_bps; /* of that, from sampling: one standard deviation */
};

struct load_average load_average(const struct load_series *series, struct span span);

/* For map_sort, of items that start with a struct load_key: by the link's name, then direction. */
int load_key_compare(const void *left, const void *right, void *names);
