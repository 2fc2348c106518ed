/*
 * Room in a full flow table for flows that prove large, so that a scan cannot shut them out.
 *
 * Refused flows compete by bytes for a few slots (Boyer and Moore's majority vote, in each slot).
 * One that leads its slot by the price gets an entry. The price doubles as the reserve is spent, so
 * no amount of middling flows uses it up.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct contender {
    uint32_t hash, lead_bytes;
};

struct reserve {
    struct contender *slots;
    uint32_t slot_mask;
    uint32_t size, spent; /* in entries */
    bool contested;
};

/* The entries that a table has beyond its `flow_limit`. */
uint32_t reserve_size(uint32_t flow_limit);

void reserve_init(struct reserve *reserve, uint32_t flow_limit);
void reserve_destroy(struct reserve *reserve);
void reserve_clear(struct reserve *reserve);

/* Notes bytes of a flow that has no entry. Returns whether it has now earned one. */
bool reserve_grants(struct reserve *reserve, uint32_t hash, uint64_t bytes);
