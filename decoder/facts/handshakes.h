/*
 * The latest few handshakes of each address. A connection's first socket record starts when its SYN
 * crosses the link, so they tell how far a host's clock is from the probe's.
 */
#pragma once

#include "common/map.h"
#include "decoder/facts/fact.h"

enum { HANDSHAKES_KEPT = 9 };

/* Two offsets this close are the same. */
#define AGREEMENT_NS NS_PER_SECOND

struct handshake {
    struct addr dst;
    uint32_t sport, dport;
    int64_t time_ns, opened_ns, clock_offset_ns;
    name_id link;
    name_id host; /* whose record of it was found; NAME_NONE leaves the offset unknown */
    uint32_t direction;
};

struct address_handshakes {
    struct handshakes_key {
        struct addr addr;
        uint64_t link; /* or NAME_NONE for all */
    } key;
    size_t count;
    struct handshake kept[HANDSHAKES_KEPT]; /* the best first */
};

struct handshakes {
    struct map addresses;
    bool by_link; /* so that a question about one link still finds its own */
};

void handshakes_init(struct handshakes *handshakes, bool by_link);
void handshakes_release(struct handshakes *handshakes);

/* What is kept does not depend on the order in which they are added. */
void handshakes_add(struct handshakes *handshakes, const struct fact *fact);

/* Whether one that opened then could be kept: a quick look, which spares making most facts. */
bool handshakes_would_keep(const struct handshakes *handshakes, const struct share *share,
                           int64_t opened_ns);

/* Gives them all as facts, and forgets them. */
void handshakes_flush(struct handshakes *handshakes, struct fact_sink sink);

/* Whether most have no record, or disagree, so that the host's clock may be far off. */
bool handshakes_are_unmatched(const struct address_handshakes *address);
