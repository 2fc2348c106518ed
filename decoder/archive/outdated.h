/* Rollups keep the owners that they were joined with. Answers say where those are out of date. */
#pragma once

#include "decoder/archive/archive.h"

/* Marks all stored time, unless the archive's configuration attributes just as `old` did. */
int outdated_note_change(struct archive *archive, const struct config *old, struct error *err);

/* That period has been joined again. Within the caller's transaction. */
void outdated_clear(struct archive *archive, struct span period);

/* Only of time that --rebuild can mend. */
void outdated_warn(struct archive *archive, struct span range, struct warnings *warnings);
