/*
 * Batches on their way into the archive. They become files that each hold little time or few bytes,
 * so that a join of a few seconds reads little else. Batches that reach far in time get files, and
 * a folder, of their own.
 */
#pragma once

#include "decoder/archive/archive.h"

/* Starts zeroed. */
struct new_files {
    struct new_frame *frames;
    size_t count, capacity;
    uint8_t *bytes;
    size_t size, bytes_capacity;
};

/* Copies the frame. The caller fills in the result's spans, until the next call. */
struct archived_file *new_files_add(struct new_files *files, const void *frame, size_t size);

/* Writes and lists them, and leaves `files` empty. */
int new_files_write(struct new_files *files, struct archive *archive, int64_t arrived_ns,
                    struct error *err);
void new_files_release(struct new_files *files);
