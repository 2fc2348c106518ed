/* A pcap filter, compiled ahead for each link type, because a poll loop must not allocate. */
#pragma once

#include "common/burst.h"
#include "common/error.h"

struct filter;

/* Fails unless the expression is valid for Ethernet. Meters may share the result. */
struct filter *filter_new(const char *expression, struct error *err);
void filter_free(struct filter *filter);

/* Copies the packets that match to `kept`, and returns their number. */
uint32_t filter_apply(struct filter *filter, const struct burst *burst, struct packet *kept);

/* Fails if frames were left out because the expression has no meaning for their link type. */
int filter_check(const struct filter *filter, struct error *err);
