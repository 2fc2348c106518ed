/* --read: capture files, by their own clock. */
#include "probe/capture/run.h"

static void report_damage(void *capture, const char *message)
{
    capture_report_damage(capture, message);
}

struct replay capture_replay(struct capture_run *capture)
{
    return (struct replay){
        .paths = capture->line->files.items,
        .path_count = capture->line->files.count,
        .duration_ns = capture->line->duration_ns,
        .damaged = report_damage,
        .context = capture,
    };
}

int capture_from_files(struct capture_run *capture, struct error *err)
{
    const struct replay replay = capture_replay(capture);

    if (capture->line->survey)
        return sample_files(&capture->sample, &replay, err);
    if (capture_open_spool(capture, SPOOL_REPLAY, err) < 0)
        return -1;
    return replay_run(&replay, &capture->settings, capture->sink, err);
}
