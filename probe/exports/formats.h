/*
 * The decoders. Each gives a datagram's records to the router's sink, and checks every length.
 *
 * libfixbuf is not used. It takes NetFlow 9 and sFlow only from a socket of its own, not from a
 * capture; it drops the type of a NetFlow 9 option's scope, which says what a rate applies to; and
 * it reduces a sampled header to its own fields, where we need the bytes for the packet parser.
 */
#pragma once

#include "probe/exports/router.h"

enum reading {
    READ_WHOLE,
    READ_HELD,      /* it had data, none of which has a template yet */
    READ_MALFORMED, /* what preceded the fault was given */
};

/* By the first four bytes, as routers send any format to any port. */
static inline enum export_format export_format_of(const struct datagram *datagram)
{
    const uint32_t start = datagram->size >= 4 ? load_be32(datagram->data) : 0;
    const uint32_t version = start >> 16;

    if (version == FORMAT_NETFLOW5 || version == FORMAT_NETFLOW9 || version == FORMAT_IPFIX)
        return version;
    return start == 5 ? FORMAT_SFLOW : FORMAT_UNKNOWN;
}

/* The address that the switch calls itself by. */
bool sflow_find_agent(const struct datagram *datagram, struct addr *agent);

enum reading sflow_read(struct router *router, const struct datagram *datagram);
enum reading netflow5_read(struct router *router, const struct datagram *datagram);

/* And NetFlow 9, from which it differs in little. */
enum reading ipfix_read(struct router *router, const struct datagram *datagram);
