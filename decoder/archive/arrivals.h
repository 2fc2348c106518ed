/*
 * What new data tells the index: which batches are there now, which sources and addresses exist,
 * and so which time must be joined again. All of it goes into the index's open transaction.
 */
#pragma once

#include "decoder/archive/unmatched_index.h"

struct arrivals {
    struct archive *archive;
    struct names *names;
    struct span_set *pending;
    int64_t now_ns;
    int64_t slot_ns;     /* the longest of the probes' intervals */
    struct span joined;  /* no other time can have been */
    struct span counted; /* see TIME_COUNTED */
    struct unmatched_cache unmatched;

    /* Of the batch that was admitted last: whether its run's previous and next ones are there. */
    bool follows, is_followed;
};

struct arrivals arrivals_begin(struct archive *archive, struct names *names,
                               struct span_set *pending);

void arrivals_end(struct arrivals *arrivals);

/* Whether the batch is new. From now on it is not. */
bool arrivals_admit(struct arrivals *arrivals, const struct batch_header *header);

/* Each widens the spans of the file that will hold the data. `loaded` may be NULL without usage and
 * counters. */
void arrivals_note_batch(struct arrivals *arrivals, const struct batch_header *header,
                         const struct batch_counts *counts, const struct loaded_batch *loaded,
                         struct archived_file *file);

/* For a batch of SOURCE_RECORDS, also: the span of its sockets, and their local addresses. */
void arrivals_note_sockets(struct arrivals *arrivals, struct span span, struct archived_file *file);
void arrivals_note_claims(struct arrivals *arrivals, const struct agent_addresses *agent_addresses);

/* For the span of records that have the hosts' own counts. May be empty. */
void arrivals_note_count(struct arrivals *arrivals, struct span span);
