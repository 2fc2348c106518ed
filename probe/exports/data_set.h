/* The records of NetFlow 9 and IPFIX: flows, sampled frames, and options that state a rate. */
#pragma once

#include "probe/exports/router.h"

/* Gives how many records the set has, or -1 if it ends within one. */
long data_set_read(struct router *router, struct domain *domain, const struct message *message,
                   const struct flow_template *layout, const uint8_t *data, size_t size);
