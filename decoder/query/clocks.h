/*
 * How far each host's clock is from the probes', judged from the data: a connection's first socket
 * record starts when its SYN crosses the link. The join notes a few handshakes for each address,
 * and a pass over the socket records then looks for them at any distance in time, so an offset far
 * beyond the tolerance, such as a wrong time zone, is found too.
 */
#pragma once

#include "decoder/facts/share.h"
#include "decoder/input/catalog.h"

struct clock_offset {
    name_id host;
    int64_t offset_ns; /* positive: the host is ahead. Includes the delay from host to probe. */
    size_t samples;
};

struct clocks {
    struct map addresses;
    struct clock_offset *offsets; /* once estimated: the furthest off first */
    size_t count;
};

void clocks_init(struct clocks *clocks);
void clocks_release(struct clocks *clocks);

/* Takes any share, and keeps those that open a connection. */
void clocks_note(struct clocks *clocks, const struct catalog *catalog, const struct share *share);

/* Warns of hosts that are beyond the configured tolerance. */
void clocks_estimate(struct clocks *clocks, struct catalog *catalog);
