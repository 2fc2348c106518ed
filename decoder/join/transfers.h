/*
 * TCP's health joins the shares. It is the sending end's, whoever pays. A stalled connection has a
 * record and no flow, so what no flow took in a slot becomes a share without bytes.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/join/owners.h"
#include "decoder/join/placement.h"

struct transfers {
    const struct scan *scan;
    struct owners *owners;
    const struct placer *placer;
    struct span slot;
    bool *taken; /* for each socket in the owners' index, in this slot */
    bool giving_flowless;
};

void transfers_release(struct transfers *transfers);

/* After the index has advanced. */
void transfers_enter_slot(struct transfers *transfers, struct span slot);

/* `share` is all that end `sender` of the flow just judged sent in `interval`. */
void transfers_measure(struct transfers *transfers, int sender, struct span interval,
                       struct share *share);

/* After the slot's flows: adds shares to the owners' stream, and flushes it. */
void transfers_add_flowless(struct transfers *transfers);
