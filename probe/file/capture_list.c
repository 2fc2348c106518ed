#include "probe/file/capture_list.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/memory.h"

void replay_report_damage(const struct replay *replay, const char *path, struct error *damage)
{
    error_prepend(damage, "%s", strcmp(path, "-") ? path : "standard input");
    /* A stop cuts a pipe anywhere. */
    if (replay->damaged && !daemon_stopping())
        replay->damaged(replay->context, damage->message);
}

void replay_report_failure(const struct replay *replay, const char *path,
                           const struct capture *capture, struct error *damage)
{
    if (capture_is_unfinished(capture))
        log_warning("%s: still being written; read up to its last whole packet", path);
    else
        replay_report_damage(replay, path, damage);
}

/* Returns false for a file that merely lies in a folder of captures. */
static bool add_file(struct capture_list *list, const struct replay *replay, const char *path,
                     bool in_folder)
{
    struct error damage;
    struct byte_stream *stream = byte_stream_open(path, &damage);

    if (!stream) {
        replay_report_damage(replay, path, &damage);
        return true;
    }

    const bool rereadable = stream->rereadable;
    struct capture *capture = capture_open(stream);
    struct burst burst;

    if (list->keeps_fcs)
        capture_keep_fcs(capture);
    if (in_folder && !capture_recognise(capture)) {
        log_warning("%s: passed over: not a pcap or pcapng capture", path);
        capture_close(capture);
        return false;
    }

    const int result = capture_read(capture, &burst, &damage);

    if (result < 0)
        replay_report_failure(replay, path, capture, &damage);
    if (result > 0) {
        struct capture_file file = {.path = memory_strdup(path),
                                    .first_ns = burst.packets[0].time_ns};

        if (!rereadable) {
            file.is_pipe = true;
            file.capture = capture;
            file.burst = memcpy(memory_alloc(1, sizeof burst), &burst, sizeof burst);
            capture = NULL;
        }
        list->files = memory_reserve(list->files, &list->capacity, list->count + 1, sizeof file);
        list->files[list->count++] = file;
    }
    capture_close(capture);
    return true;
}

static int add_folder(struct capture_list *list, const struct replay *replay, const char *path,
                      struct error *err)
{
    char *roots[] = {(char *)path, NULL};
    FTS *tree = fts_open(roots, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    bool found = false;

    if (!tree)
        return error_set(err, "%s: cannot list: %m", path);
    for (FTSENT *entry; (entry = fts_read(tree));) {
        struct error damage;

        if (entry->fts_level > 0 && entry->fts_name[0] == '.') {
            fts_set(tree, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_F) {
            found |= add_file(list, replay, entry->fts_path, true);
        } else if (entry->fts_errno) {
            error_format(&damage, "cannot read: %s", strerror(entry->fts_errno));
            replay_report_damage(replay, entry->fts_path, &damage);
        }
    }
    fts_close(tree);
    return found ? 0 : error_set(err, "%s: the folder holds no pcap or pcapng capture", path);
}

static int compare_files(const void *left, const void *right)
{
    const struct capture_file *a = left, *b = right;

    if (a->first_ns != b->first_ns)
        return a->first_ns < b->first_ns ? -1 : 1;
    return strverscmp(a->path, b->path);
}

int capture_list_load(struct capture_list *list, const struct replay *replay, bool keeps_fcs,
                      struct error *err)
{
    bool has_stdin = false;

    *list = (struct capture_list){.keeps_fcs = keeps_fcs};
    for (size_t i = 0; i < replay->path_count; i++) {
        const char *path = replay->paths[i];
        struct stat status;

        if (!strcmp(path, "-")) {
            if (!has_stdin)
                add_file(list, replay, path, false);
            has_stdin = true;
        } else if (stat(path, &status)) {
            return error_set(err, "%s: cannot open: %m", path);
        } else if (!S_ISDIR(status.st_mode)) {
            add_file(list, replay, path, false);
        } else if (add_folder(list, replay, path, err)) {
            return -1;
        }
    }
    if (list->count)
        qsort(list->files, list->count, sizeof *list->files, compare_files);
    return 0;
}

struct capture *capture_file_open(struct capture_file *file, const struct capture_list *list,
                                  const struct replay *replay)
{
    struct capture *capture = file->capture;
    struct error damage;

    file->capture = NULL;
    if (capture)
        return capture;

    struct byte_stream *stream = byte_stream_open(file->path, &damage);

    if (!stream) {
        replay_report_damage(replay, file->path, &damage);
        return NULL;
    }
    capture = capture_open(stream);
    if (list->keeps_fcs)
        capture_keep_fcs(capture);
    return capture;
}

uint64_t capture_list_bytes(const struct capture_list *list)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < list->count; i++) {
        struct stat status;

        if (list->files[i].capture || stat(list->files[i].path, &status))
            return 0;
        bytes += (uint64_t)status.st_size;
    }
    return bytes;
}

void capture_list_destroy(struct capture_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->files[i].path);
        capture_close(list->files[i].capture);
        free(list->files[i].burst);
    }
    free(list->files);
}
