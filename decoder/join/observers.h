/*
 * Counted once. The probes of both sites, and of any between them, see the same packet, so for each
 * slot and pair of sites one site is chosen to observe it. Links whose site is unknown form a site
 * of their own, which is the last to be chosen. docs/attribution.md states the rule.
 */
#pragma once

#include "decoder/facts/scan.h"
#include "decoder/join/sightings.h"
#include "decoder/join/unmatched.h"

struct observers;

struct observers *observers_new(struct catalog *catalog, const struct placer *placer,
                                struct unmatched *unmatched);
void observers_free(struct observers *observers);

/* May load batches, so call it before loading the slot's own. */
void observers_enter_slot(struct observers *observers, struct span slot);

/* Whether this traffic, seen on that link in the current slot, is the copy that counts. */
bool observers_count(struct observers *observers, uint32_t link, name_id src_site, name_id dst_site,
                     enum direction direction);

/* Whether some link saw this sender's multicast come into its site in the current slot. */
bool observers_saw_feed_arrive(const struct observers *observers, const struct addr *sender,
                               const struct addr *group);

/* Says which probes were passed over, which mirrors lose traffic, and where no site had whole data.
 */
void observers_warn(const struct observers *observers, const struct scan *scan);
