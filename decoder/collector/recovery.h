/*
 * Finds a database that is damaged, old or absent, and makes good what can be: the index from the
 * batch files, and the rollups from their readable rows and by joining again. Each step can be
 * repeated after a kill.
 */
#pragma once

#include "decoder/archive/archive.h"
#include "decoder/collector/folder_status.h"

/*
 * Opens the archive for writing. Call it while this process has neither database open for writing,
 * and then reconcile_archive, which lists the files in a new index. Only a `thorough` call reads
 * all of a large file. If this fails, the archive is closed.
 */
int recovery_open_archive(struct archive *archive, const char *folder, const struct config *config,
                          bool thorough, struct folder_status *status, struct error *err);

/* How far the search for damage in pages that nobody reads has come. Starts zeroed. */
struct damage_search {
    size_t file;
    int64_t page, next_ns;
};

/*
 * Whether any thread has met damage since the last call, or the search has, which this takes a step
 * further. If so, close both databases and open them again, thoroughly.
 */
bool recovery_is_needed(struct damage_search *search, const char *folder);
