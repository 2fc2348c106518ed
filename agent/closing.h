/*
 * Connections that we closed and the peer has not. The kernel swaps their sockets for stubs that
 * no hook sees, yet the peer's FIN and our ACK of it may cross the link a minute later. So each
 * keeps a record, without payload, in every interval that it is still open at the start of.
 */
#pragma once

#include "proto/batch.h"

struct closing;

struct closing *closing_new(void);
void closing_free(struct closing *closing);

/* Call as each interval ends. Returns `records`, which it may grow. */
struct socket_record *closing_update(struct closing *closing, const struct batch_header *header,
                                     struct names *names, struct socket_record *records,
                                     size_t *count);
