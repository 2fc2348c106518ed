/*
 * Whether the sender's mirror lost traffic. The WAN can only lose packets, so a site further on
 * that saw more than the sender's shows a fault at the sender's, unless delay and the clocks moved
 * that much across the ends of the time compared, or sampling drew it.
 */
#pragma once

#include "decoder/join/sightings.h"

enum { SLOT_BEFORE, SLOT_CURRENT, SLOT_AFTER, SLOTS_COMPARED };
enum { AT_SENDER, AT_WITNESS };

enum finding {
    FINDING_SOUND,
    FINDING_LOSSY,
    FINDING_LOSSY_BY_ESTIMATE, /* only the sample that would be reported says so */
};

struct comparison {
    struct site_pair pair;
    struct observer observers[2];
    bool whole[SLOTS_COMPARED]; /* both have all their data; always so in the current slot */

    enum finding finding;
    uint32_t poor_link; /* of the sender's site, or ANY_LINK if nothing tells them apart */
};

/* From the current slot alone: whether the witness saw enough more to look into it. */
bool comparison_is_needed(const struct comparison *comparison, const struct catalog *catalog,
                          const struct sightings *current);

/* Fills in the findings of a map of comparisons, keyed by pair. May load batches. */
void comparisons_make(struct map *comparisons, struct catalog *catalog, const struct placer *placer,
                      const struct sightings seen[SLOTS_COMPARED]);
