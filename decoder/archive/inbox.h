/*
 * What waits in a data folder to be filed: logs of uploads, and whatever rsync or a person left
 * anywhere else in it.
 */
#pragma once

#include <sys/stat.h>

#include "decoder/input/catalog.h"

struct inbox_file {
    const char *path;
    const char *name;    /* the last part of the path that it came under */
    uint64_t log_number; /* 0 unless it is a log of uploads */
    bool claimed;        /* the collector has renamed it, and is at work on it or was killed */
    const struct stat *status;
};

typedef void inbox_visitor(void *context, const struct inbox_file *file);

/* By name, every regular file that is not the collector's own, and not hidden unless claimed. */
void inbox_visit(const char *folder, inbox_visitor *visit, void *context);

/* A hidden name in the same folder, which may be a file system of its own. Free it. */
char *inbox_claimed_path(const struct inbox_file *file);

/* For readers. The collector may file any of it meanwhile, so read the index afterwards. */

/* Adds the time that the waiting data reaches into, widened by the margin. */
void inbox_add_times(const char *folder, int64_t margin_ns, struct span_set *times);

/* Leaves out uploads that do not reach into the window. */
void inbox_add_to_catalog(const char *folder, struct span window, struct catalog *catalog);
