/* One of our SQLite files as a whole, whatever tables it has: verified, copied, salvaged, shrunk.
 */
#pragma once

#include "decoder/archive/database.h"

enum database_condition {
    DATABASE_ABSENT, /* or empty */
    DATABASE_SOUND,
    DATABASE_WITHOUT_CHECKSUMS, /* and sound as far as can be told */
    DATABASE_DAMAGED,
};

/*
 * Gives a condition, or -1 if the file cannot be read for another cause. Of a file with checksums
 * that is larger than `bytes_max`, only so much is verified.
 */
int database_examine(const char *path, int64_t bytes_max, struct error *err);

/* After a kill in the moment before a file had its log, only a writer can open it. */
void database_roll_back_journal(const char *path);

/* The next `bytes` of a file in use, from `*page`, which is 0 again at its end. False if damaged.
 */
bool database_verify_part(const char *path, int64_t *page, int64_t bytes);

/* The pages of the reader's open transaction, verified and as they are. `to` must not exist. */
int database_copy_pages(struct database *db, const char *to, struct error *err);

/* One moment of it, compact, with checksums, and synced. Others may write meanwhile. */
int database_copy(const char *from, const char *to, struct error *err);

/*
 * Copies the rows that can be read. `lost` gets the time of the others: the days around them if
 * their table's key starts with `time` or `time_ns`, and else all time.
 */
int database_salvage(const char *from, const char *to, struct span_set *lost, struct error *err);

/*
 * Puts `replacement` in the place of `path`, which nobody may have open for writing. The old file
 * is kept as `aside`, unless that is NULL. A kill leaves either of the two in place.
 */
int database_replace(const char *path, const char *replacement, const char *aside,
                     struct error *err);

/* With its logs. */
void database_remove(const char *path);
void database_remove_logs(const char *path);

/* The size of the pages that hold anything. */
int64_t database_used_bytes(struct database *db);

/* Gives free pages, up to a bound, and the log back to the file system. */
int database_shrink(struct database *db, struct error *err);
