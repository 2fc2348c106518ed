/* One interval's rows, gathered from the tables of any number of meters: one row a tuple and path.
 */
#pragma once

#include "common/map.h"
#include "probe/meter/interval_table.h"
#include "probe/meter/openings.h"
#include "proto/batch.h"

struct interval {
    const struct config_version *version;
    int64_t start_ns;
    int64_t from_ns, until_ns; /* the part that was watched */
    struct totals totals;

    struct flow *flows;
    struct flow_marks *marks;
    size_t flow_count, flow_capacity;
    struct map flow_index; /* built only when a second table brings flows */
    struct map paths;      /* of struct flow_path */

    struct tally_table tallies;
    struct tally *tally_rows;
};

struct interval *interval_new(const struct config_version *version, int64_t start_ns);
void interval_free(struct interval *interval);

void interval_add_table(struct interval *interval, const struct interval_table *table);

/* Call it once, after the last table. End 0 of each flow becomes its client, where that is known.
 */
struct batch_rows interval_finish(struct interval *interval, struct openings *openings);
