/* Finds the socket record that began with a handshake, and so how far its host's clock is off. */
#pragma once

#include "decoder/facts/handshakes.h"
#include "decoder/join/socket_index.h"

/* Takes any shares, and keeps those that open a connection from a host with an agent. */
void handshakes_note(struct handshakes *handshakes, const struct catalog *catalog,
                     const struct share *shares, size_t count);

/* Among the records that the join has at hand, which finds clocks that are within the tolerance. */
void handshakes_match_near(struct handshakes *handshakes, const struct socket_index *index);

/*
 * For the addresses that this leaves unmatched: among all the catalog's records, so that an offset
 * far beyond the tolerance, such as a wrong time zone, is found too.
 */
void handshakes_match_far(struct handshakes *sets, size_t count, struct catalog *catalog);
