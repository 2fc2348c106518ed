/*
 * Hands what is new to this collector on to others, through spool folders that probe-ship empties.
 * Copies are not new, so whatever goes round a ring of collectors stops where it began.
 */
#pragma once

#include "common/options.h"

struct forward {
    const struct argument_list *folders;
    char *frames; /* not written yet */
    size_t size, capacity;
};

/* Creates them. The collector would take back what lay within its own folder. */
int forward_check_folders(const struct argument_list *folders, const char *data_folder,
                          struct error *err);

/* Frames gather into files of a size that suits an upload. */
int forward_add_frame(struct forward *forward, const void *frame, size_t size, struct error *err);

/* After this all that was added is on disk, unless it fails. It must end every use. */
int forward_finish(struct forward *forward, struct error *err);
