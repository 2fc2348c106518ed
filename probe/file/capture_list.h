/* The files of a replay, with folders opened out, in the order of their first packets. */
#pragma once

#include "probe/file/capture.h"
#include "probe/file/replay.h"

struct capture_file {
    char *path;
    int64_t first_ns;
    int64_t last_ns; /* once played */
    bool played, is_pipe, has_unknown_link_type;

    /* A pipe cannot be opened twice, so it stays open with its first burst. Else both are NULL. */
    struct capture *capture;
    struct burst *burst;
};

struct capture_list {
    struct capture_file *files; /* each has a packet */
    size_t count, capacity;
    bool keeps_fcs; /* as the link's settings take the checksum off */
};

/* Fails if a path is missing, or a folder has no capture. Damage goes to replay->damaged. */
int capture_list_load(struct capture_list *list, const struct replay *replay, bool keeps_fcs,
                      struct error *err);
void capture_list_destroy(struct capture_list *list);

/* The caller closes it. NULL after damage has been reported. A pipe's first burst is in `file`. */
struct capture *capture_file_open(struct capture_file *file, const struct capture_list *list,
                                  const struct replay *replay);

/* After a read failed. The cut end of a file that is still being written is no damage. */
void replay_report_failure(const struct replay *replay, const char *path,
                           const struct capture *capture, struct error *damage);

/* The size of all its files, or 0 if a pipe is among them. */
uint64_t capture_list_bytes(const struct capture_list *list);

/* Puts the file's name before the message, and passes it on. */
void replay_report_damage(const struct replay *replay, const char *path, struct error *damage);
