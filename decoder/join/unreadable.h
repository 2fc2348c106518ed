/*
 * Traffic in which the probe found no IP packet: encrypted MACsec, an unknown EtherType or link
 * type, broken headers. It is in no report, so where it is much of a link, answers must say so, and
 * it counts towards the link's load.
 */
#pragma once

#include "decoder/input/catalog.h"

struct unreadable {
    const struct catalog *catalog;
    struct map links;
    struct map labels;
};

void unreadable_init(struct unreadable *unreadable, const struct catalog *catalog);
void unreadable_release(struct unreadable *unreadable);

/* Returns whether much of this batch is unreadable. */
bool unreadable_add_batch(struct unreadable *unreadable, const struct batch_header *header,
                          const struct loaded_batch *loaded);

/* Not so for ARP, LLDP and the like, which are all that an idle link carries. */
bool tally_is_unreadable(const struct tally *tally, const struct names *names);

void unreadable_warn(const struct unreadable *unreadable);
