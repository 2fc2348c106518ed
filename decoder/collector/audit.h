/* What `check` needs of a data folder: the faults that reading its batch files cannot show. */
#pragma once

#include "decoder/archive/archive.h"

typedef void audit_visitor(void *context, const char *path, const char *problem);

/*
 * Reports a database that is corrupt or old, each file that only the index or only the folder has,
 * and each hour whose rollups differ from its batches. Leaves the archive's `lost` time.
 * Until the archive is closed, a running collector removes no file from it.
 */
void audit_data_folder(struct archive *archive, const char *folder, audit_visitor *report,
                       void *context);

/* Whether the file is a collector's database or its copy of the configuration. */
bool audit_is_bookkeeping(const char *path);
