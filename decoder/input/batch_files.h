/*
 * Where a catalog's frames lie until they are loaded: in their own files, or in a scratch file if
 * their input cannot be read again by offset.
 */
#pragma once

#include "decoder/input/scratch.h"

struct batch_file {
    char *path;
    bool in_scratch; /* the path is only its name in messages */
};

/* Starts zeroed. */
struct batch_files {
    struct batch_file *items;
    size_t count, capacity;
    struct scratch scratch;

    /* A fleet's batches of one time lie in few files, so the latest stays open. */
    bool is_open;
    uint32_t open_file;
    int open_fd;

    void *frame;
    size_t frame_capacity;
};

/* Gives its index. */
uint32_t batch_files_add(struct batch_files *files, const char *path, bool in_scratch);

/* The frame at that offset of the file, or of the scratch file. Valid until the next read. */
const void *batch_files_read(struct batch_files *files, uint32_t file, uint64_t offset, size_t size,
                             struct error *err);

void batch_files_release(struct batch_files *files);
