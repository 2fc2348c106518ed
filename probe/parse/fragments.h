/*
 * The flows of recent first fragments, for the later fragments that have no ports of their own.
 * Nothing is reassembled. The size is fixed, and the oldest entry gives way.
 */
#pragma once

#include "probe/parse/parse.h"

/* It has no padding, so it is hashed and compared as bytes. */
struct fragment_key {
    struct addr addr[2];
    uint32_t id, proto;
    uint32_t tunnel, tunnel_id; /* that the fragments travel in: tenants may share addresses */
};

struct fragments *fragments_new(void);

void fragments_remember(struct fragments *fragments, const struct fragment_key *key,
                        int64_t time_ns, const struct parsed *first);

/* Puts a later fragment in the flow of its first, if that is remembered. */
void fragments_recall(struct fragments *fragments, const struct fragment_key *key, int64_t time_ns,
                      struct parsed *later);
