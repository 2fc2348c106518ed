/* Flows to columns and back. They are nearly all of what is stored, so each column has its code. */
#pragma once

#include "proto/columns.h"
#include "proto/records.h"

/* A batch's flows between the two steps of encoding, as in columns.h. */
struct flow_draft {
    const struct flow *flows;
    size_t count;
    uint32_t (*tickets)[2];
    uint32_t *path_index;    /* from the caller's paths to the batch's */
    struct flow_path *paths; /* those that these flows use */
    size_t path_count;
    uint64_t bytes_per_packet, framing_per_packet;
    uint32_t latest_ms;
};

int flows_encode(const struct flow *flows, size_t count, const struct flow_path *paths,
                 size_t path_count, struct encoder *encoder, struct flow_draft *draft,
                 struct error *err);
pb_flows *flows_finish(const struct flow_draft *draft, struct encoder *encoder);

/* What a batch's flows must keep within. */
struct flow_limits {
    size_t address_count, path_count;
    int64_t interval_start_ns;
};

pb_flows *flows_prepare(pb_flows *columns, size_t count, const struct flow_limits *limits,
                        struct arena *arena, struct error *err);
void flows_decode(const pb_flows *columns, size_t first, size_t count, const struct addr *addresses,
                  struct flow *flows);
