/* At the start, makes the index agree with the stored files. Any step may be killed and repeated.
 */
#pragma once

#include "decoder/archive/archive.h"

/* Lists the batch files that it lacks, and turns text that an earlier release stored into batches.
 */
int reconcile_archive(struct archive *archive, struct error *err);
