/*
 * Tells a mirror's copies from packets that were really sent again. A packet's fingerprint leaves
 * out what a switch or router rewrites; that part is its path. docs/attribution.md has the rules.
 */
#pragma once

#include "probe/parse/templates.h"

/*
 * A copy from another port has waited in a queue. An exact one follows within less than any WAN's
 * round trip, and so before a retransmission can.
 */
enum { REWRITTEN_WINDOW_US = 50000, EXACT_WINDOW_US = 1000 };

enum likeness {
    LIKENESS_ORIGINAL,
    LIKENESS_COPY,
    LIKENESS_PROOF, /* a packet's first copy, and one that no sender would have made */
};

struct duplicates {
    struct sighting *sightings, *spare_set;
    uint32_t set_mask;
    int64_t exact_copies_until_ns; /* the mirror has lately made copies that differ in nothing */
};

/* `capacity` is how many packets to remember: a power of two. */
void duplicates_init(struct duplicates *duplicates, uint32_t capacity);
void duplicates_destroy(struct duplicates *duplicates);

/* Uses only part of the capacity, or all of it again. */
void duplicates_limit(struct duplicates *duplicates, uint32_t count);

enum likeness duplicates_judge(struct duplicates *duplicates, const struct packet *packet,
                               const struct parsed *parsed);

struct copies {
    packet_set all, proofs;
};

/* The same for each packet in turn, but faster. `parser` reads those that are in no group. */
struct copies duplicates_find(struct duplicates *duplicates, struct parser *parser,
                              const struct grouped_burst *burst);
