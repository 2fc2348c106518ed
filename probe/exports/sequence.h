/*
 * Finds what is missing from one observation domain's datagrams, and which are copies. A gap is
 * not a loss at once, as the datagram may only have been overtaken.
 */
#pragma once

#include "probe/exports/record.h"

enum { SEQUENCE_SENDERS_MAX = 4, SEQUENCE_REMEMBERED = 16 };

/* IPFIX numbers a message by the records before it, but softflowd counts the message's own too. */
enum numbering { NUMBERING_UNKNOWN, NUMBERING_BEFORE, NUMBERING_THROUGH };

/* A datagram's place in the sequence. */
struct sequence_mark {
    uint32_t number;
    uint32_t least, most; /* what it advances the number by: exporters differ in what they count */
    bool is_open;         /* some of it could not be counted */
};

struct sequence {
    /* Processes that share an address and a domain have their own ports, and their own numbers. */
    struct sequence_sender {
        struct sequence_mark last;
        int64_t heard_ns; /* 0: free */
        uint16_t port;
        uint8_t numbering; /* enum numbering */
    } senders[SEQUENCE_SENDERS_MAX];

    uint64_t missing;
    int64_t missing_since_ns, missing_until_ns;

    uint64_t digests[SEQUENCE_REMEMBERED];
    unsigned next_digest;
};

/* Whether the same datagram came a moment ago. Remembers this one. */
bool sequence_is_copy(struct sequence *sequence, const struct datagram *datagram);

void sequence_follow(struct sequence *sequence, const struct datagram *datagram,
                     struct sequence_mark mark);

/* Gives up on what has been missing for a while. Fills in all but the kind. */
bool sequence_take_lost(struct sequence *sequence, int64_t now_ns, struct lost_exports *lost);
