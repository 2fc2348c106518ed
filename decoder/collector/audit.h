/* What `check` needs of a data folder: the faults that reading its batch files cannot show. */
#pragma once

#include "decoder/archive/archive.h"

typedef void audit_visitor(void *context, const char *path, const char *problem);

/*
 * Reports each database that is corrupt, and each file that the index lists and the folder lacks.
 * Until the archive is closed, a running collector removes no file from it.
 */
void audit_data_folder(struct archive *archive, const char *folder, audit_visitor *report,
                       void *context);

/* Whether the file is a collector's database or its copy of the configuration. */
bool audit_is_bookkeeping(const char *path);
