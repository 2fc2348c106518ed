/* Where messages go: a UDP or TCP peer, or a file. No wait for a peer is endless. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/options.h"

enum transport { TRANSPORT_UDP, TRANSPORT_TCP, TRANSPORT_FILE };

struct outlet_target {
    const char *text; /* as given, and a file's path; NULL for none */
    enum transport transport;
    char host[256];
    uint16_t port;
};

/* struct outlet_target: [udp://|tcp://]HOST[:PORT]. The port defaults to IPFIX's, 4739. */
option_parser outlet_parse_target;

struct outlet {
    const struct outlet_target *target;
    int fd;
    uint64_t written; /* bytes */
    size_t last_size;
};

int outlet_open(struct outlet *outlet, const struct outlet_target *target, struct error *err);

/* What a TCP peer has not acknowledged is taken back. */
void outlet_close(struct outlet *outlet);

/* The most that a datagram holds, if packets must fit both `mtu` and the route's own. */
size_t outlet_datagram_size(const struct outlet *outlet, size_t mtu);

int outlet_write(struct outlet *outlet, const void *message, size_t size, struct error *err);

/* Waits until all is acknowledged or on disk; over UDP, a moment for a refusal. */
int outlet_drain(struct outlet *outlet, struct error *err);

/* Ends a TCP connection in order, and fails if the peer then shows that it left data unread. */
int outlet_finish(struct outlet *outlet, struct error *err);

/* How many of the written bytes have arrived, as far as can be told; also after a failure. */
uint64_t outlet_delivered(const struct outlet *outlet);
