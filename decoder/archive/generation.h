/*
 * Tells when one part of a data folder is older than another, as after a restore of a single file.
 * Every commit to the index or the rollups advances that file's generation, and records the other's
 * (database.c). A file is old if another knows of a later generation of it.
 */
#pragma once

#include "decoder/archive/archive.h"

/* All 0 for a file that has none. */
struct generation {
    int64_t own, other;
    int64_t checkpointed; /* the file itself, without its log, has reached this one */
};

struct generation generation_read(struct database *db);

/* Within a transaction: from now on the file counts, and from at least these. */
void generation_raise(struct database *db, int64_t own, int64_t other);

/* Whether the file's log belongs to a later file, which this one has replaced. */
bool generation_has_foreign_log(const char *path);

/* Time that the rollups have lost for good. It is kept with them, so a restore takes it back. */
void generation_read_lost(struct database *rollups, struct span_set *lost);
void generation_add_lost(struct database *rollups, const struct span_set *lost);

/* Adds the time that was joined after the rollups had that generation. */
void generation_add_joined_since(struct archive *archive, int64_t generation, struct span_set *set);
