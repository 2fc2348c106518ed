#include "ship/queue.h"

#include <errno.h>
#include <fnmatch.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "proto/batch.h"

#define FIRST_DELAY_NS (NS_PER_SECOND / 2)
enum { DELAY_DOUBLINGS_MAX = 10 }; /* 8.5 minutes */

struct file_version file_version_of(const struct stat *status)
{
    const int64_t seconds = MIN_OF(MAX_OF(status->st_mtim.tv_sec, 0), TIME_MAX / NS_PER_SECOND);

    return (struct file_version){status->st_ino, (uint64_t)status->st_size,
                                 seconds * NS_PER_SECOND + status->st_mtim.tv_nsec};
}

void queued_file_delay(struct queued_file *file, bool stuck)
{
    file->due_ns = time_monotonic() + (FIRST_DELAY_NS << MIN_OF(file->delays, DELAY_DOUBLINGS_MAX));
    file->delays++;
    file->stuck = stuck;
}

/* Shipping a collector's batches would empty it, and to itself would destroy them. */
static bool is_a_collectors(const char *folder)
{
    char *index = memory_printf("%s/index.sqlite", folder);
    const bool found = access(index, F_OK) == 0;

    free(index);
    return found;
}

int queue_open(struct queue *queue, const char *folder, struct error *err)
{
    struct stat status;

    *queue = (struct queue){folder, MAP_OF(struct queued_file, path_hash)};
    if (stat(folder, &status) < 0)
        return error_set(err, "cannot open the folder %s: %m", folder);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, "%s is not a folder: give the spool that holds it", folder);
    if (eaccess(folder, R_OK | W_OK | X_OK) < 0)
        return error_set(err,
                         "cannot read and remove files in %s: %m; run as a member of its group, "
                         "and give it mode 2770",
                         folder);
    if (is_a_collectors(folder))
        return error_set(err, "%s is a collector's data folder, not a spool", folder);
    return 0;
}

static void release_files(struct map *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(((struct queued_file *)map_item(files, i))->path);
    map_release(files);
}

void queue_close(struct queue *queue)
{
    release_files(&queue->files);
}

static bool has_name(const FTSENT *entry, const char *pattern)
{
    return fnmatch(pattern, entry->fts_name, 0) == 0;
}

/* A file that is known already costs no system call, which matters with a month of them. */
static void list_file(struct map *files, const struct map *before, const FTSENT *entry)
{
    const bool is_text = has_name(entry, "*.jsonl") || has_name(entry, "*.csv");
    const uint64_t hash = hash_bytes(entry->fts_path, entry->fts_pathlen, 0);
    const struct queued_file *known = map_find(before, &hash);
    struct queued_file file = {.path_hash = hash, .is_text = is_text};
    struct stat status;

    if ((!is_text && !has_name(entry, "*" BATCH_SUFFIX)) || map_find(files, &hash))
        return;
    if (known && !known->gone)
        file = *known;
    else if (lstat(entry->fts_path, &status) == 0 && S_ISREG(status.st_mode))
        file.version = file_version_of(&status);
    else
        return;
    file.path = memory_strdup(entry->fts_path);
    *(struct queued_file *)map_obtain(files, &hash) = file;
}

static int compare_age(const void *left, const void *right, void *context)
{
    const struct queued_file *a = left, *b = right;
    const int order = COMPARE(a->version.modified_ns, b->version.modified_ns);

    (void)context;
    return order ? order : strcmp(a->path, b->path);
}

static bool is_passed_over(const FTSENT *entry)
{
    if (entry->fts_level > 0 && (has_name(entry, ".*") || has_name(entry, REJECTED_FOLDER)))
        return true;
    return entry->fts_info == FTS_D && is_a_collectors(entry->fts_path);
}

int queue_scan(struct queue *queue, struct error *err)
{
    char *roots[] = {(char *)queue->folder, NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    struct map files = MAP_OF(struct queued_file, path_hash);
    int status = 0;

    if (!walk)
        return error_set(err, "cannot list %s: %m", queue->folder);
    for (FTSENT *entry; (entry = fts_read(walk));) {
        const bool failed =
            entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS;

        if (is_passed_over(entry))
            fts_set(walk, entry, FTS_SKIP);
        else if (!failed)
            list_file(&files, &queue->files, entry);
        else if (entry->fts_level == 0 || entry->fts_errno != ENOENT)
            status =
                error_set(err, "cannot list %s: %s", entry->fts_path, strerror(entry->fts_errno));
    }
    fts_close(walk);
    map_sort(&files, compare_age, NULL);
    release_files(&queue->files);
    queue->files = files;
    return status;
}
