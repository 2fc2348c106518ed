/* A backup is a data folder too, so making one and restoring one are the same copy. */
#pragma once

#include <stdint.h>

#include "common/error.h"

struct backup {
    const char *from;
    const char *to;       /* must be new or empty */
    const char *previous; /* an earlier copy, whose unchanged batch files are linked; may be NULL */

    uint64_t files, copied_bytes, linked_bytes; /* the result */
};

/*
 * Copies one moment of a data folder, whether or not its collector runs, and syncs the copy. The
 * collector removes no batch file meanwhile.
 */
int backup_copy(struct backup *backup, struct error *err);

/* Fails for a copy that was interrupted. */
int backup_check_finished(const char *folder, struct error *err);
