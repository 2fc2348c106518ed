/* How far each host's clock is from the probes', judged from its latest handshakes. */
#pragma once

#include "decoder/facts/handshakes.h"
#include "decoder/facts/scan.h"

struct clock_offset {
    name_id host;
    int64_t offset_ns; /* positive: the host is ahead. Includes the delay from host to probe. */
    size_t samples;
};

struct clocks {
    struct handshakes handshakes; /* the caller adds them */
    struct clock_offset *offsets; /* once estimated: the furthest off first */
    size_t count;
};

void clocks_init(struct clocks *clocks);
void clocks_release(struct clocks *clocks);

/* Warns of hosts that are beyond the configured tolerance. */
void clocks_estimate(struct clocks *clocks, const struct traffic *traffic);
