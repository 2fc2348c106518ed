/* The traffic that --bench meters: frames in memory, the same in every run. */
#pragma once

#include <stdbool.h>

#include "common/burst.h"
#include "common/error.h"

enum { LOAD_KEPT_BYTES = 128 };

enum wrapper { WRAPPER_NONE, WRAPPER_MPLS, WRAPPER_VXLAN, WRAPPER_ERSPAN };

struct load_spec {
    uint32_t connections;
    bool uniform; /* each has a frame in turn; else a few have most frames */
    enum wrapper wrapper;
};

struct load {
    uint32_t count; /* a power of two */
    uint8_t (*frames)[LOAD_KEPT_BYTES];
    uint16_t *wire_bytes;
};

/* IMIX between 10.1.0.0/16 and 10.2.0.0/16. One connection in eight is IPv6, and as many are UDP.
 */
struct load *load_new(const struct load_spec *spec, struct error *err);
void load_free(struct load *load);

/* A full burst of every `step`th frame, from the `first` such. An odd step comes round to all. */
void load_burst(const struct load *load, uint64_t first, uint32_t step, int64_t time_ns,
                struct burst *burst);
