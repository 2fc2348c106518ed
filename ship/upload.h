/*
 * The body of one upload: several small batch files end to end, or some whole frames of a large
 * one, or one file of text records. Its files stay locked, so that a second shipper passes them by.
 */
#pragma once

#include "ship/queue.h"
#include "ship/uplink.h"

enum { UPLOAD_FILES_MAX = 256 };

struct upload_part {
    struct queued_file *file;
    int fd;
    size_t size;
};

struct upload {
    struct upload_part parts[UPLOAD_FILES_MAX];
    size_t part_count;
    bool divisible; /* it has several files or frames */

    uint8_t *body;
    size_t size, capacity;
};

struct shipping_totals {
    uint64_t files, bytes, uploads; /* that the collector stored */
    uint64_t set_aside;
};

/* Takes due files from one end of the queue: at most `limit` bytes, unless one frame is more. */
void upload_pack(struct upload *upload, struct queue *queue, bool oldest, size_t limit);

/* Removes, sets aside, puts off or keeps its files, as the verdict demands, and empties it. */
void upload_settle(struct upload *upload, enum verdict verdict, const struct error *reason,
                   struct shipping_totals *totals);

void upload_release(struct upload *upload);
