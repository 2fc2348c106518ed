#include "probe/capture/run.h"

#include "common/log.h"

int capture_open_spool(struct capture_run *capture, enum spool_mode mode, struct error *err)
{
    const struct meter_settings *settings = &capture->settings;
    const char *label = settings->link ? settings->link : settings->source;
    const uint64_t limit = capture->line->spool_bytes;

    capture->spool = spool_open(capture->line->out, label, mode, err);
    if (!capture->spool)
        return -1;
    spool_limit(capture->spool, limit ? limit : SPOOL_BYTES_DEFAULT_FOR_PROBES);
    capture->sink = spool_metrics_sink(capture->metrics, spool_sink(capture->spool));
    return 0;
}

void capture_report_damage(struct capture_run *capture, const char *message)
{
    log_error("%s", message);
    capture->damaged = true;
}
