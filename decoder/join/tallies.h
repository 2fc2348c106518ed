/*
 * The loads and the ledger's parts of one batch. A switch's counters are read at moments of their
 * own, so the batch's time is cut into pieces at those moments, and each flow is shared out by its
 * own first and last packet. Any run of readings can then be compared with whole pieces.
 */
#pragma once

#include "decoder/facts/scan.h"

struct tallies {
    const struct catalog *catalog;
    const struct scan *scan;
    const struct batch_header *header;
    bool is_unreadable; /* much of the batch is, and that counts as load */

    int64_t *cuts_ns; /* the end of each piece; the last is the batch's */
    size_t piece_count, cut_capacity;

    struct map rows;
    struct running_total *until; /* for each row, what crossed until each cut but the last */
    size_t until_capacity;
};

void tallies_init(struct tallies *tallies, const struct catalog *catalog, const struct scan *scan);

/* The header must last until tallies_finish, which gives the facts. */
void tallies_begin(struct tallies *tallies, const struct batch_header *header, bool is_unreadable);
void tallies_add_shares(struct tallies *tallies, const struct share *shares, size_t count);

/* Frames that are nobody's share: local, not IP, malformed or duplicate. */
void tallies_add_other(struct tallies *tallies, const struct tally *tally);

void tallies_finish(struct tallies *tallies);
void tallies_release(struct tallies *tallies);
