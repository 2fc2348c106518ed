/*
 * --read --exports: routers' exports, from captures of their datagrams. Files that overlap are
 * merged by time, which keeps sequences in order and brings copies together.
 */
#include <stdlib.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/memory.h"
#include "probe/capture/link_spools.h"
#include "probe/file/capture_list.h"

struct open_file {
    const char *path;
    struct capture *capture;
    struct burst burst;
    uint32_t next; /* in the burst */
};

struct merge {
    const struct replay *replay;
    struct open_file *files;
    size_t count;
};

/* Closes the file at its end. */
static void refill(struct merge *merge, struct open_file *file)
{
    struct error damage;
    const int result = capture_read(file->capture, &file->burst, &damage);

    file->next = 0;
    if (result < 0)
        replay_report_failure(merge->replay, file->path, file->capture, &damage);
    if (result > 0)
        return;
    capture_close(file->capture);
    *file = merge->files[--merge->count];
}

static void open_listed(struct merge *merge, struct capture_file *listed)
{
    struct error damage;
    struct byte_stream *source = listed->capture ? NULL : byte_stream_open(listed->path, &damage);

    if (!listed->capture && !source) {
        replay_report_damage(merge->replay, listed->path, &damage);
        return;
    }

    struct open_file *file = &merge->files[merge->count++];

    *file = (struct open_file){.path = listed->path,
                               .capture = source ? capture_open(source) : listed->capture};
    listed->capture = NULL;
    if (source)
        refill(merge, file);
    else
        file->burst = *listed->burst;
}

static int64_t next_time(const struct open_file *file)
{
    return file ? file->burst.packets[file->next].time_ns : INT64_MAX;
}

static struct open_file *find_earliest(const struct merge *merge)
{
    struct open_file *earliest = NULL;

    for (size_t i = 0; i < merge->count; i++)
        if (next_time(&merge->files[i]) < next_time(earliest))
            earliest = &merge->files[i];
    return earliest;
}

static void play(struct receiver *receiver, const struct replay *replay, struct capture_list *list)
{
    const int64_t stop_ns = replay->duration_ns && list->count
                                ? list->files->first_ns + replay->duration_ns
                                : INT64_MAX;
    struct merge merge = {.replay = replay,
                          .files = memory_alloc(list->count, sizeof *merge.files)};

    for (size_t opened = 0; !daemon_stopping() && !receiver_failed(receiver);) {
        struct open_file *file = find_earliest(&merge);

        if (opened < list->count && list->files[opened].first_ns <= next_time(file)) {
            open_listed(&merge, &list->files[opened++]);
            continue;
        }
        if (!file || next_time(file) >= stop_ns)
            break;
        receiver_take_packet(receiver, file->burst.link_type, &file->burst.packets[file->next]);
        if (++file->next == file->burst.count)
            refill(&merge, file);
    }
    for (size_t i = 0; i < merge.count; i++)
        capture_close(merge.files[i].capture);
    free(merge.files);
}

int capture_from_export_files(struct capture_run *capture, struct error *err)
{
    const struct replay replay = capture_replay(capture);
    struct link_spools spools = {0};
    struct receiver *receiver = NULL;
    struct capture_list list;
    int result = -1;

    if (capture_list_load(&list, &replay, false, err) == 0 &&
        (receiver = link_spools_start(&spools, capture, 0, err))) {
        play(receiver, &replay, &list);

        const struct receiver_totals totals = receiver_totals(receiver);

        result = link_spools_finish(&spools, receiver, INT64_MAX, err);
        if (!result && !totals.datagrams && !totals.ignored)
            log_warning("the captures hold no sFlow 5, NetFlow 5 or 9, or IPFIX; to meter the "
                        "packets themselves, leave out --exports");
    }
    capture_list_destroy(&list);
    return result;
}
