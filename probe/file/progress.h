/* One line on standard error while a long replay runs, if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    uint64_t total_bytes; /* of the files; 0 if a pipe is among them */
    uint64_t done_bytes;  /* of those that were played */
    uint64_t frames;
    int64_t due_ns; /* 0 off a terminal */
    bool shown;
};

struct progress progress_start(uint64_t total_bytes);
void progress_advance(struct progress *progress, uint32_t frames, uint64_t file_offset);

/* Wipes the line, before anything else is printed. */
void progress_clear(struct progress *progress);
