#include "probe/capture/metering.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/daemon.h"
#include "common/log.h"
#include "common/timestamp.h"
#include "common/units.h"

static uint64_t frames_lost(const struct loss *loss)
{
    return loss->nic_frames + loss->mbuf_frames + loss->kernel_frames;
}

static int discard_batch(void *context, const struct batch_header *header, const void *frames,
                         size_t size, struct error *err)
{
    (void)context, (void)header, (void)frames, (void)size, (void)err;
    return 0;
}

/* A survey meters too, so that its drops are those that a real run would have. */
static void start_survey(struct capture_run *capture, unsigned loop_count)
{
    sample_init(&capture->sample, loop_count);
    capture->sink = (struct batch_sink){discard_batch, NULL};
    capture->settings.quiet = true;
}

int metering_start(struct metering *metering, struct capture_run *capture, enum meter_clock clock,
                   unsigned loop_count, struct error *err)
{
    const size_t size = loop_count * sizeof(struct loop_meter);

    *metering = (struct metering){.capture = capture, .loop_count = loop_count};
    if (capture->line->survey)
        start_survey(capture, loop_count);
    else if (capture_open_spool(capture, clock == CLOCK_OF_WALL ? SPOOL_LIVE : SPOOL_REPLAY, err) <
             0)
        return -1;
    if (!(metering->loops = aligned_alloc(sizeof(struct loop_meter), size)))
        return error_set(err, "out of memory");
    memset(metering->loops, 0, size);

    metering->recorder = recorder_start(&capture->settings, clock, loop_count, capture->sink, err);
    if (metering->recorder)
        return 0;
    free(metering->loops);
    return -1;
}

struct loop_meter *metering_open_loop(struct metering *metering, unsigned index, struct error *err)
{
    struct loop_meter *loop = &metering->loops[index];

    if (metering->capture->line->survey)
        loop->sample = &metering->capture->sample.queues[index];
    loop->meter = recorder_open_meter(metering->recorder, index, err);
    return loop->meter ? loop : NULL;
}

void loop_meter_tick(struct loop_meter *loop, int64_t now_ns, unsigned backlog_percent)
{
    /* Only this loop writes, so it needs no locked addition. */
    const uint64_t passes = atomic_load_explicit(&loop->passes, memory_order_relaxed);

    atomic_store_explicit(&loop->passes, passes + 1, memory_order_relaxed);
    meter_tick(loop->meter, now_ns, backlog_percent);
}

void loop_meter_count(struct loop_meter *loop, const struct burst *burst)
{
    uint64_t bytes = 0;

    for (uint32_t i = 0; i < burst->count; i++)
        bytes += burst->packets[i].wire_bytes;
    loop->bytes += bytes;
    loop->frames += burst->count;
    if (loop->sample)
        sample_take(loop->sample, burst);
    meter_count(loop->meter, burst);
}

void metering_ready(struct metering *metering, const char *ports)
{
    metering->ready_ns = time_monotonic();
    metering->wall_offset_ns = time_wall_offset();
    if (metering->capture->line->survey)
        daemon_ready("surveying %s", ports);
    else
        daemon_ready("metering %s into %s", ports, metering->capture->line->out);
}

/* The link names the probe's batches and their sequence, so it lasts as long as the run. */
static int adopt_config(void *context, struct config *config, struct error *err)
{
    struct metering *metering = context;
    const char *running = metering->capture->settings.link, *link;

    if (config_choose_link(config, running, &link, err) < 0)
        return -1;
    if (link && !running)
        return error_set(err, "%s: the probe was started without a link; restart it to meter %s",
                         config->path, link);
    recorder_reload(metering->recorder, config);
    return 0;
}

/* The meters follow the wall clock by themselves; this only tells the operator. */
static void report_clock_step(struct metering *metering)
{
    const int64_t offset_ns = time_wall_offset(), step_ns = offset_ns - metering->wall_offset_ns;

    if (llabs(step_ns) >= CLOCK_STEP_MIN_NS)
        log_warning("the clock stepped by %+.3f s", (double)step_ns / NS_PER_SECOND);
    metering->wall_offset_ns = offset_ns;
}

/* Once every loop and the recorder have moved on. A stalled disk is no reason to be killed. */
static void feed_watchdog(struct metering *metering)
{
    const uint64_t progress = recorder_progress(metering->recorder);

    if (progress == metering->watched_progress)
        return;
    for (unsigned i = 0; i < metering->loop_count; i++)
        if (metering->loops[i].passes == metering->loops[i].watched_passes)
            return;
    for (unsigned i = 0; i < metering->loop_count; i++)
        metering->loops[i].watched_passes = metering->loops[i].passes;
    metering->watched_progress = progress;
    daemon_alive();
}

void metering_watch(struct metering *metering, const struct loss *loss)
{
    const int64_t duration_ns = metering->capture->line->duration_ns;

    if (frames_lost(loss)) {
        recorder_add_loss(metering->recorder, loss);
        metering->loss.nic_frames += loss->nic_frames;
        metering->loss.mbuf_frames += loss->mbuf_frames;
        metering->loss.kernel_frames += loss->kernel_frames;
        log_warning("frames were dropped before the meter: so far %" PRIu64 " by the NIC, %" PRIu64
                    " for lack of mbufs, %" PRIu64 " by the kernel",
                    metering->loss.nic_frames, metering->loss.mbuf_frames,
                    metering->loss.kernel_frames);
    }
    if (!metering->ready_ns)
        return;
    report_clock_step(metering);
    feed_watchdog(metering);
    if (daemon_take_reload())
        daemon_reload_config(metering->capture->line->config_path, adopt_config, metering);
    if (duration_ns && time_monotonic() - metering->ready_ns >= duration_ns)
        daemon_stop();
}

static void log_totals(const struct metering *metering)
{
    const double seconds = (double)(time_monotonic() - metering->ready_ns) / NS_PER_SECOND;
    uint64_t frames = 0, bytes = 0;
    char rate[UNIT_TEXT_SIZE];

    for (unsigned i = 0; i < metering->loop_count; i++) {
        frames += metering->loops[i].frames;
        bytes += metering->loops[i].bytes;
    }
    log_info("received %" PRIu64 " frames, %" PRIu64 " bytes, dropped %" PRIu64
             " frames in %.3f s: %.3f Mpps, %s",
             frames, bytes, frames_lost(&metering->loss), seconds, (double)frames / seconds / 1e6,
             rate_format(8 * (double)bytes / seconds, rate));
}

int metering_finish(struct metering *metering, int result, struct error *err)
{
    struct error later;

    metering->capture->sample.dropped_frames = frames_lost(&metering->loss);
    if (metering->ready_ns)
        log_totals(metering);
    /* Only now, so that the last drops are in the last interval. */
    for (unsigned i = 0; i < metering->loop_count; i++)
        if (metering->loops[i].meter)
            meter_close(metering->loops[i].meter);
    free(metering->loops);

    if (result == 0)
        return recorder_finish(metering->recorder, err);
    if (recorder_finish(metering->recorder, &later) < 0)
        log_error("%s", later.message);
    return result;
}
