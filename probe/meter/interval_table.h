/* All that one meter counted during one interval. Tables pass between it and the recorder's thread.
 */
#pragma once

#include <stdatomic.h>

#include "probe/meter/config_version.h"
#include "probe/meter/flow_table.h"
#include "probe/meter/reserve.h"
#include "probe/meter/sampler.h"
#include "probe/meter/tally_table.h"
#include "probe/mirror/mirror.h"

struct totals {
    uint64_t frames, bytes;
    int64_t first_frame_ns, last_frame_ns; /* only with frames */
    uint64_t nic_drops, kernel_drops;      /* of a replay, as its files state them */
    uint32_t sample_max;
    struct mirror_signs mirror;
};

#define TOTALS_EMPTY ((struct totals){.first_frame_ns = INT64_MAX, .sample_max = 1})

struct interval_table {
    struct flow_table flows;
    struct tally_table tallies;
    struct totals totals;
    struct reserve reserve;
    struct sampler newcomers; /* picks among the packets of flows that have no entry yet */
    struct mirror *mirror;    /* the meter's */
    const struct config_version *version;

    int64_t start_ns, interval_ns;
    int64_t from_ns, until_ns; /* the part of the interval that was watched */
    bool overran;              /* it holds later frames too, for want of a free table */

    /* Set by the meter when it is done; cleared by the recorder's thread once the table is blank.
     */
    _Alignas(CACHE_LINE) atomic_bool handed_over;
};

/* No packet of a burst is earlier, or later. */
struct time_range {
    int64_t first_ns, last_ns;
};

/*
 * Books the wanted packets, each standing for `weight`, as flows and tallies. The totals are
 * the caller's to keep. A time outside the interval is moved to its edge.
 */
void interval_table_count(struct interval_table *table, const struct grouped_burst *burst,
                          packet_set wanted, struct time_range times, uint32_t weight);
