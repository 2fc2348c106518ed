/*
 * A site's prefixes_file. A data folder keeps its collector's configuration, which must mean the
 * same wherever and whenever it is read. So in the text that is kept, the file's prefixes stand
 * in place of its name.
 */
#pragma once

#include "common/config_keys.h"

/* The `apply` of the key. A relative path is from the configuration's folder. */
int loader_add_prefix_file(struct loader *loader, const char *name, struct error *err);

/* After parsing: rewrites the lines that named files, if there were any. */
void loader_inline_prefix_files(struct loader *loader);
