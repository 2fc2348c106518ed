/* Whole files: ones that appear complete or not at all, and ones that are read at once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

/* Our files say who talks to whom, so only the owner and the group may read them. */
enum { FILE_MODE = 0640, FOLDER_MODE = 0750 };

#define TEMPORARY_SUFFIX ".tmp"

/* With its parents. One that exists is no error. */
int folder_make(const char *folder, struct error *err);

/* By real paths. `inner` need not exist yet, and may be `outer` itself. */
bool path_lies_within(const char *inner, const char *outer);

/* Goes on after short writes and signals. Leaves errno if it fails. */
int file_write_all(int fd, const void *data, size_t size);

/*
 * Writes ".NAME.tmp" and renames it, making the folder if need be. `synced`: it survives a power
 * cut.
 */
int file_publish(const char *folder, const char *name, const void *data, size_t size, bool synced,
                 struct error *err);

/* Removes what file_publish() left for names like `pattern` when its process was killed. */
void folder_sweep(const char *path, const char *pattern);

struct file_content {
    const void *data;
    size_t size;
};

/* Leaves errno if it fails. A copy: a mapping would fault if someone truncated the file. */
int file_read(const char *path, struct file_content *file, struct error *err);
void file_content_release(struct file_content *file);

/* Exactly that many bytes. The messages do not name the file. */
int file_read_at(int fd, uint64_t offset, void *data, size_t size, struct error *err);

/* Whether someone has it open for writing. Only its owner and root can tell, and not over NFS. */
bool file_has_writer(int fd);
