/* What only batches hold, in the form of text records: flows, and the batches' own headers. */
#pragma once

#include "decoder/facts/columns.h"
#include "proto/reader.h"

/* What end `sender` of the flow sent; `share` is that, placed but without an owner. */
json_t *flow_json(const struct share *share, const struct flow *flow, int sender,
                  const struct loaded_batch *batch, const struct names *names);

json_t *batch_json(const struct loaded_batch *batch, const struct names *names);
