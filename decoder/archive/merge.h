/* Keeps the stored files few, yet each short in time or small, so that a join reads little else. */
#pragma once

#include "decoder/archive/archive.h"

/* Does a bounded amount of work, within the caller's transaction. */
int merge_small_files(struct archive *archive, struct error *err);
