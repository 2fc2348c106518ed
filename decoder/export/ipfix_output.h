/* Where messages go: a UDP or TCP peer, or a file. No wait for a peer is endless. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/options.h"

enum transport { TRANSPORT_UDP, TRANSPORT_TCP, TRANSPORT_FILE };

struct ipfix_output_target {
    const char *text; /* as given, and a file's path; NULL for none */
    enum transport transport;
    char host[256];
    uint16_t port;
};

/* struct ipfix_output_target: [udp://|tcp://]HOST[:PORT]. The port defaults to IPFIX's, 4739. */
option_parser ipfix_output_parse_target;

struct ipfix_output {
    const struct ipfix_output_target *target;
    int fd;
    uint64_t written; /* bytes */
    size_t last_size;
};

int ipfix_output_open(struct ipfix_output *output, const struct ipfix_output_target *target,
                      struct error *err);

/* What a TCP peer has not acknowledged is taken back. */
void ipfix_output_close(struct ipfix_output *output);

/* The most that a datagram holds, if packets must fit both `mtu` and the route's own. */
size_t ipfix_output_datagram_size(const struct ipfix_output *output, size_t mtu);

int ipfix_output_write(struct ipfix_output *output, const void *message, size_t size,
                       struct error *err);

/* Waits until all is acknowledged or on disk; over UDP, a moment for a refusal. */
int ipfix_output_drain(struct ipfix_output *output, struct error *err);

/* Ends a TCP connection in order, and fails if the peer then shows that it left data unread. */
int ipfix_output_finish(struct ipfix_output *output, struct error *err);

/* How many of the written bytes have arrived, as far as can be told; also after a failure. */
uint64_t ipfix_output_delivered(const struct ipfix_output *output);
