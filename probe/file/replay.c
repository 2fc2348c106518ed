/*
 * A run takes every file that follows on from the one before, and leaves the others for the next
 * run. So two copies of a rotated set become two whole runs, and either gives the right answer.
 */
#include "probe/file/replay.h"

#include "common/daemon.h"
#include "common/memory.h"
#include "probe/file/playlist.h"
#include "probe/file/progress.h"

struct run {
    const struct replay *replay;
    struct recorder *recorder;
    struct meter *meter;
    struct progress *progress;
    int64_t stop_ns;
    int64_t first_ns, last_ns; /* of the latest file; -1 before any */
};

bool replay_recognise(const void *data, size_t size)
{
    struct capture *capture = capture_open(source_of_memory(data, size));
    const bool recognised = capture_recognise(capture);

    capture_close(capture);
    return recognised;
}

static bool is_ending(const struct run *run)
{
    return daemon_stopping() || recorder_failed(run->recorder);
}

/* Returns whether to go on with the file. */
static bool play_burst(struct run *run, struct burst *burst)
{
    const uint32_t whole_count = burst->count;

    for (uint32_t i = 0; run->replay->duration_ns && i < burst->count; i++)
        if (burst->packets[i].time_ns >= run->stop_ns)
            burst->count = i;
    meter_count(run->meter, burst);
    run->last_ns = burst->packets[whole_count - 1].time_ns;
    return burst->count == whole_count && !is_ending(run);
}

static void play_track(struct run *run, struct track *track)
{
    struct capture *capture = track->capture;
    struct error damage;
    struct burst burst;
    int result = 0;

    track->played = true;
    track->capture = NULL;
    run->first_ns = run->last_ns = track->first_ns;
    if (!capture) {
        struct source *source = source_open(track->path, &damage);

        if (!source) {
            replay_report_damage(run->replay, track->path, &damage);
            return;
        }
        capture = capture_open(source);
    }
    for (bool more = !track->burst || play_burst(run, track->burst); more;) {
        result = capture_read(capture, &burst, &damage);
        progress_advance(run->progress, burst.count, capture_file_offset(capture));
        more = result > 0 && play_burst(run, &burst);
    }
    run->progress->done_bytes += capture_file_offset(capture);
    if (result < 0)
        replay_report_failure(run->replay, track->path, capture, &damage);
    capture_close(capture);
}

bool replay_continues(int64_t first_ns, int64_t last_ns, int64_t next_first_ns)
{
    const int64_t slack_ns = MIN_OF(10 * NS_PER_MS, MAX_OF(last_ns - first_ns, 0) / 2);

    return next_first_ns >= last_ns - slack_ns && next_first_ns != first_ns;
}

/* Plays a run that starts with the track at `first`. */
static int play_run(struct run run, const struct playlist *playlist, size_t first,
                    const struct meter_settings *settings, struct batch_sink sink,
                    struct error *err)
{
    run.recorder = recorder_start(settings, CLOCK_OF_PACKETS, 1, sink, err);
    if (!run.recorder)
        return -1;
    run.meter = recorder_open_meter(run.recorder, 0, err);
    if (!run.meter) {
        recorder_finish(run.recorder, &(struct error){0});
        return -1;
    }
    for (size_t i = first; i < playlist->count && !is_ending(&run); i++) {
        struct track *track = &playlist->tracks[i];

        if (!track->played && track->first_ns < run.stop_ns &&
            replay_continues(run.first_ns, run.last_ns, track->first_ns))
            play_track(&run, track);
    }
    meter_close(run.meter);
    return recorder_finish(run.recorder, err);
}

int replay_run(const struct replay *replay, const struct meter_settings *settings,
               struct batch_sink sink, struct error *err)
{
    struct run run = {.replay = replay, .stop_ns = INT64_MAX, .first_ns = -1, .last_ns = -1};
    struct playlist playlist;
    int result = playlist_load(&playlist, replay, err);
    struct progress progress = progress_start(playlist_bytes(&playlist));

    run.progress = &progress;
    if (playlist.count && replay->duration_ns)
        run.stop_ns = playlist.tracks[0].first_ns + replay->duration_ns;
    for (size_t i = 0; !result && i < playlist.count && !daemon_stopping(); i++)
        if (!playlist.tracks[i].played && playlist.tracks[i].first_ns < run.stop_ns)
            result = play_run(run, &playlist, i, settings, sink, err);
    progress_clear(&progress);
    playlist_destroy(&playlist);
    return result;
}
