/* The files under a folder, in the order of their names. */
#pragma once

#include <fts.h>

#include "common/error.h"

/* For fts_open. */
int folder_compare_names(const FTSENT **a, const FTSENT **b);

/* `cause` is 0 for a file, else the errno of something that could not be listed. */
typedef void folder_visitor(void *context, const char *path, int cause);

/* Leaves out hidden names: a spool's and rsync's unfinished files have them. */
int folder_walk(const char *folder, folder_visitor *visit, void *context, struct error *err);
