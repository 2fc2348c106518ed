/* Keeps the archive small: merges its little files, and lets the old ones go. */
#pragma once

#include "decoder/archive/archive.h"

/* Does a bounded amount of work. */
int upkeep_merge(struct archive *archive, struct error *err);

struct expiry {
    int64_t arrived_before_ns; /* files that came since then stay, */
    int64_t kept_from_ns;      /* as do those that reach past this time, */
    struct span kept;          /* or into this. So does time that waits to be joined. */
    uint64_t bytes;            /* the result: the size of the files that went */
};

/* Frees their space even if the disk is too full to record that. */
int upkeep_expire(struct archive *archive, struct expiry *expiry, struct error *err);

/* The earliest whole hour before which there are files of that size together, or TIME_MAX. */
int64_t upkeep_time_holding(struct archive *archive, uint64_t bytes);

/* Forgets the sources, addresses and batch numbers that were last heard of before then. */
int upkeep_forget(struct archive *archive, int64_t before_ns, struct error *err);

/* Removes the files that were merged or have expired, unless a reader may still need them. */
int upkeep_remove_retired(struct archive *archive, struct error *err);

/* The time for which there still are batches with flows. */
void upkeep_held_time(struct archive *archive, struct span_set *held);
