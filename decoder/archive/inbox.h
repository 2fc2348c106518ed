/*
 * What waits in a data folder to be filed: verified uploads, and whatever rsync or a person left
 * anywhere else in it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct inbox_file {
    const char *path;
    bool verified;
    uint64_t size;
    int64_t changed_ns; /* its inode, so rsync's preserved times do not matter */
};

typedef void inbox_visitor(void *context, const struct inbox_file *file);

/* Every regular file that is not the collector's own and is not hidden. */
void inbox_visit(const char *folder, inbox_visitor *visit, void *context);
