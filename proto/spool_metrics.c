#include "proto/spool_metrics.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "common/prometheus.h"
#include "common/timestamp.h"

enum { ANY_SOURCE = 0 };

enum reading {
    INTERVALS,
    LAST_INTERVAL,
    WRITTEN_BYTES,
    WRITE_FAILURES,
    LOST_BATCHES,
    FRAMES,
    BYTES,
    NIC_DROPS,
    MBUF_DROPS,
    KERNEL_DROPS,
    SAMPLE,
    LOST_EVENTS,
    READING_COUNT
};

struct spool_metrics {
    enum source_kind kind;
    struct batch_sink next;
    _Atomic uint64_t readings[READING_COUNT];
    _Atomic bool has_exports;
    _Atomic uint64_t export_losses[EXPORT_SHORT_INTERVALS];
};

#define DROPS                                                                    \
    {                                                                            \
        "dropped_frames_total", METRIC_COUNTER, "Frames lost before the meter.", \
        {                                                                        \
            "cause"                                                              \
        }                                                                        \
    }

/* Names follow "wanprobe_probe_" or "wanprobe_agent_". Rows of one name are neighbours. */
static const struct row {
    uint8_t kind;
    struct metric metric;
    const char *label;
} rows[READING_COUNT] = {
    [INTERVALS] = {ANY_SOURCE, {"intervals_total", METRIC_COUNTER, "Intervals finished."}},
    [LAST_INTERVAL] = {ANY_SOURCE,
                       {"last_interval_timestamp_seconds", METRIC_GAUGE,
                        "When the latest interval ended; 0 before the first."}},
    [WRITTEN_BYTES] = {ANY_SOURCE,
                       {"written_bytes_total", METRIC_COUNTER, "Bytes written to the spool."}},
    [WRITE_FAILURES] = {ANY_SOURCE,
                        {"write_failures_total", METRIC_COUNTER, "Writes that the spool refused."}},
    [LOST_BATCHES] = {ANY_SOURCE,
                      {"lost_batches_total", METRIC_COUNTER,
                       "Batches that the disk or the spool's limit cost."}},
    [FRAMES] = {SOURCE_PROBE, {"frames_total", METRIC_COUNTER, "Frames metered."}},
    [BYTES] = {SOURCE_PROBE, {"bytes_total", METRIC_COUNTER, "Bytes of the frames metered."}},
    [NIC_DROPS] = {SOURCE_PROBE, DROPS, "nic"},
    [MBUF_DROPS] = {SOURCE_PROBE, DROPS, "mbuf"},
    [KERNEL_DROPS] = {SOURCE_PROBE, DROPS, "kernel"},
    [SAMPLE] = {SOURCE_PROBE,
                {"sample_one_in", METRIC_GAUGE,
                 "The largest N of 1 in N during the latest interval; 1 if exact."}},
    [LOST_EVENTS] = {SOURCE_AGENT,
                     {"lost_events_total", METRIC_COUNTER,
                      "Events that found the kernel's tables full."}},
};

static int pass_on(void *context, const struct batch_header *header, const void *frames,
                   size_t size, struct error *err)
{
    struct spool_metrics *metrics = context;
    _Atomic uint64_t *readings = metrics->readings;
    const int result = metrics->next.write(metrics->next.context, header, frames, size, err);

    /* A write that fails hands its count of lost batches on to the next. */
    if (result == 0) {
        readings[WRITTEN_BYTES] += size;
        readings[LOST_BATCHES] += header->loss.batches;
    }
    readings[WRITE_FAILURES] += result < 0;
    readings[FRAMES] += header->frames;
    readings[BYTES] += header->bytes;
    readings[NIC_DROPS] += header->loss.nic_frames;
    readings[MBUF_DROPS] += header->loss.mbuf_frames;
    readings[KERNEL_DROPS] += header->loss.kernel_frames;
    readings[LOST_EVENTS] += header->loss.agent_events;
    readings[SAMPLE] = MAX_OF(header->sample_max, 1);
    readings[LAST_INTERVAL] = (uint64_t)(header->end_ns / NS_PER_SECOND);
    readings[INTERVALS]++;
    for (size_t kind = 0; kind < COUNT_OF(metrics->export_losses); kind++)
        metrics->export_losses[kind] += header->loss.exports.counts[kind];
    metrics->has_exports = header->measured_by == MEASURED_BY_EXPORT;
    return result;
}

struct spool_metrics *spool_metrics_new(enum source_kind kind)
{
    struct spool_metrics *metrics = memory_alloc(1, sizeof *metrics);

    metrics->kind = kind;
    metrics->readings[SAMPLE] = 1;
    return metrics;
}

struct batch_sink spool_metrics_sink(struct spool_metrics *metrics, struct batch_sink next)
{
    metrics->next = next;
    return (struct batch_sink){pass_on, metrics};
}

static void write_export_losses(const struct spool_metrics *metrics, FILE *out)
{
    static const struct metric metric = {
        "wanprobe_probe_lost_exports_total",
        METRIC_COUNTER,
        "What was missed of routers' exports, for each link that it may be of.",
        {"cause"}};

    prometheus_write_heading(out, &metric);
    for (size_t kind = 0; kind < COUNT_OF(metrics->export_losses); kind++)
        prometheus_write_sample(out, &metric, LABELS(export_loss_name(kind)),
                                (double)metrics->export_losses[kind]);
}

void spool_metrics_write(const void *context, FILE *out)
{
    const struct spool_metrics *metrics = context;

    for (const struct row *row = rows; row < rows + READING_COUNT; row++) {
        struct metric metric = row->metric;

        if (row->kind != ANY_SOURCE && row->kind != metrics->kind)
            continue;

        char *name = memory_printf("wanprobe_%s_%s",
                                   metrics->kind == SOURCE_PROBE ? "probe" : "agent", metric.name);
        metric.name = name;
        if (row == rows || strcmp(row[-1].metric.name, row->metric.name) != 0)
            prometheus_write_heading(out, &metric);
        prometheus_write_sample(out, &metric, LABELS(row->label),
                                (double)metrics->readings[row - rows]);
        free(name);
    }
    if (metrics->has_exports)
        write_export_losses(metrics, out);
}
