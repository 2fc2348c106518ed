/*
 * The files that wait in a spool, oldest first, and how far each has got. The folder is the only
 * record: a shipper that is killed starts each file again, and the collector drops the copies.
 */
#pragma once

#include <sys/stat.h>

#include "common/error.h"
#include "common/map.h"

/* Beside the files that the collector refused. */
#define REJECTED_FOLDER "rejected"

/* Tells whether a file is still what was read. */
struct file_version {
    uint64_t inode, size;
    int64_t modified_ns;
};

struct queued_file {
    uint64_t path_hash;
    char *path;
    bool is_text;
    struct file_version version;

    uint64_t done_bytes;   /* from its start: stored, or refused for good */
    uint64_t upload_limit; /* halves with each refusal that it had a part in; 0 before any */
    bool refused;          /* some of it, for good */
    bool gone;             /* or none of our business */

    int64_t due_ns; /* monotonic */
    unsigned delays;
    bool stuck; /* the last delay is one that waiting alone is unlikely to end */
};

struct queue {
    const char *folder;
    struct map files;
};

/* Fails unless the folder is a spool whose files we may remove. */
int queue_open(struct queue *queue, const char *folder, struct error *err);
void queue_close(struct queue *queue);

/* Lists the folder anew, which moves the files in memory. Fails if a part could not be listed. */
int queue_scan(struct queue *queue, struct error *err);

struct file_version file_version_of(const struct stat *status);

/* Puts a file off, for twice as long each time. The others go ahead. */
void queued_file_delay(struct queued_file *file, bool stuck);
