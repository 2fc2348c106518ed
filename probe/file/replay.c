/*
 * A run takes every file that follows on from its others or is a part beside them, and leaves the
 * copies for the next run. So two copies of a rotated set become two whole runs, and either gives
 * the right answer.
 */
#include "probe/file/replay.h"

#include <stdlib.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "probe/file/capture_list.h"
#include "probe/file/copies.h"
#include "probe/file/progress.h"
#include "probe/parse/parse.h"

struct run {
    const struct replay *replay;
    struct recorder *recorder;
    struct meter *meter;
    struct progress *progress;
    int64_t interval_ns, stop_ns;
    struct copies *copies; /* NULL until two files overlap */

    size_t *open; /* its files that a later one may still overlap */
    size_t open_count;
};

bool replay_recognise(const void *data, size_t size)
{
    struct capture *capture = capture_open(byte_stream_of_memory(data, size));
    const bool recognised = capture_recognise(capture);

    capture_close(capture);
    return recognised;
}

static bool is_ending(const struct run *run)
{
    return daemon_stopping() || recorder_failed(run->recorder);
}

/* Its frames still count in the totals, and a pcapng's other interfaces are read. */
static void refuse_link_type(const struct run *run, struct capture_file *file, uint32_t link_type)
{
    char text[REASON_TEXT_SIZE];
    struct error refusal;

    if (file->has_unknown_link_type)
        return;
    file->has_unknown_link_type = true;
    error_format(&refusal, "cannot read %s; capture Ethernet, raw IP or Linux's cooked frames",
                 reason_label(REASON_LINK_TYPE + link_type, text));
    replay_report_damage(run->replay, file->path, &refusal);
}

/* Returns whether to go on with the file. */
static bool play_burst(struct run *run, struct capture_file *file, struct burst *burst)
{
    const uint32_t whole_count = burst->count;

    for (uint32_t i = 0; run->replay->duration_ns && i < burst->count; i++)
        if (burst->packets[i].time_ns >= run->stop_ns)
            burst->count = i;
    if (!link_type_is_known(burst->link_type))
        refuse_link_type(run, file, burst->link_type);
    meter_count(run->meter, burst);
    file->last_ns = burst->packets[whole_count - 1].time_ns;
    return burst->count == whole_count && !is_ending(run);
}

/* The file does not say when in that time they fell, so its intervals share them evenly. */
static void play_drops(struct run *run, const struct capture_file *file, struct capture *capture)
{
    enum { SHARES_MAX = 10000 };
    struct capture_drops drops;

    if (!capture_take_drops(capture, &drops))
        return;

    const int64_t until_ns = MAX_OF(MIN_OF(drops.until_ns, run->stop_ns - 1), file->first_ns);
    const int64_t since_ns = MIN_OF(MAX_OF(drops.since_ns, file->first_ns), until_ns);
    const int64_t intervals = until_ns / run->interval_ns - since_ns / run->interval_ns + 1;
    const int64_t shares = MIN_OF(intervals, SHARES_MAX);

    for (int64_t i = 0; i < shares && drops.since_ns < run->stop_ns; i++) {
        const uint64_t left = (uint64_t)(shares - i);
        const struct loss loss = {.nic_frames = (drops.nic_frames + left - 1) / left,
                                  .kernel_frames = (drops.kernel_frames + left - 1) / left};

        meter_add_loss(run->meter, since_ns + i * intervals / shares * run->interval_ns, &loss);
        drops.nic_frames -= loss.nic_frames;
        drops.kernel_frames -= loss.kernel_frames;
    }
}

static void play_file(struct run *run, const struct capture_list *list, struct capture_file *file)
{
    struct capture *capture = capture_file_open(file, list, run->replay);
    struct error damage;
    struct burst burst;
    int result = 0;

    file->played = true;
    file->last_ns = file->first_ns;
    if (!capture)
        return;
    for (bool more = !file->burst || play_burst(run, file, file->burst); more;) {
        result = capture_read(capture, &burst, &damage);
        progress_advance(run->progress, burst.count, capture_file_offset(capture));
        more = result > 0 && play_burst(run, file, &burst);
        play_drops(run, file, capture);
    }
    run->progress->done_bytes += capture_file_offset(capture);
    if (result < 0)
        replay_report_failure(run->replay, file->path, capture, &damage);
    capture_close(capture);
}

bool replay_continues(int64_t first_ns, int64_t last_ns, int64_t next_first_ns)
{
    const int64_t slack_ns = MIN_OF(10 * NS_PER_MS, MAX_OF(last_ns - first_ns, 0) / 2);

    return next_first_ns >= last_ns - slack_ns && next_first_ns != first_ns;
}

/* Files come in the order of their starts, so one that this file follows on from is done with. */
static bool belongs_in_run(struct run *run, const struct capture_list *list, size_t index)
{
    size_t kept = 0;
    bool belongs = true;

    for (size_t i = 0; i < run->open_count; i++) {
        const struct capture_file *earlier = &list->files[run->open[i]];

        if (replay_continues(earlier->first_ns, earlier->last_ns, list->files[index].first_ns))
            continue;
        if (!run->copies)
            run->copies = copies_find(list);
        belongs = belongs && copies_are_parts(run->copies, run->open[i], index);
        run->open[kept++] = run->open[i];
    }
    run->open_count = kept;
    return belongs;
}

/* Plays a run that starts with the file at `first`. */
static int play_run(struct run *run, const struct capture_list *list, size_t first,
                    const struct meter_settings *settings, struct batch_sink sink,
                    struct error *err)
{
    run->recorder = recorder_start(settings, CLOCK_OF_PACKETS, 1, sink, err);
    if (!run->recorder)
        return -1;
    run->meter = recorder_open_meter(run->recorder, 0, err);
    if (!run->meter) {
        recorder_finish(run->recorder, &(struct error){0});
        return -1;
    }
    run->open_count = 0;
    for (size_t i = first; i < list->count && !is_ending(run); i++) {
        struct capture_file *file = &list->files[i];

        if (!file->played && file->first_ns < run->stop_ns && belongs_in_run(run, list, i)) {
            play_file(run, list, file);
            run->open[run->open_count++] = i;
        }
    }
    meter_close(run->meter);
    return recorder_finish(run->recorder, err);
}

int replay_run(const struct replay *replay, const struct meter_settings *settings,
               struct batch_sink sink, struct error *err)
{
    const struct link_config *link = config_find_link(settings->config, settings->link);
    struct capture_list list;
    int result = capture_list_load(&list, replay, link && link->mirror.frames_have_fcs, err);
    struct progress progress = progress_start(capture_list_bytes(&list));
    struct run run = {
        .replay = replay,
        .progress = &progress,
        .interval_ns = settings->interval_ns,
        .stop_ns = INT64_MAX,
        .open = memory_alloc(list.count, sizeof *run.open),
    };

    if (list.count && replay->duration_ns)
        run.stop_ns = list.files[0].first_ns + replay->duration_ns;
    for (size_t i = 0; !result && i < list.count && !daemon_stopping(); i++)
        if (!list.files[i].played && list.files[i].first_ns < run.stop_ns)
            result = play_run(&run, &list, i, settings, sink, err);
    progress_clear(&progress);
    copies_free(run.copies);
    free(run.open);
    capture_list_destroy(&list);
    return result;
}
