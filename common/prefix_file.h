/* A site's prefixes_file. In a data folder's copy, its prefixes stand in place of its name. */
#pragma once

#include "common/config_loader.h"

/* The `apply` of the key. */
int loader_add_prefix_file(struct loader *loader, const char *name, struct error *err);
