#include "proto/health.h"

#include <microhttpd.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/prometheus.h"
#include "common/timestamp.h"

enum { CONNECTIONS_MAX = 16, IDLE_SECONDS_MAX = 10, ANY_SOURCE = 0 };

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

struct health {
    enum source_kind kind;
    struct batch_sink next;
    struct MHD_Daemon *daemon;
    _Atomic uint64_t readings[READING_COUNT];
};

static int pass_on(void *context, const struct batch_header *header, const void *frames,
                   size_t size, struct error *err)
{
    struct health *health = context;
    _Atomic uint64_t *readings = health->readings;
    const int result = health->next.write(health->next.context, header, frames, size, err);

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
    return result;
}

struct batch_sink health_sink(struct health *health, struct batch_sink next)
{
    if (!health)
        return next;
    health->next = next;
    return (struct batch_sink){pass_on, health};
}

static void write_metrics(const struct health *health, FILE *out)
{
    for (const struct row *row = rows; row < rows + READING_COUNT; row++) {
        struct metric metric = row->metric;

        if (row->kind != ANY_SOURCE && row->kind != health->kind)
            continue;

        char *name = memory_printf("wanprobe_%s_%s",
                                   health->kind == SOURCE_PROBE ? "probe" : "agent", metric.name);
        metric.name = name;
        if (row == rows || strcmp(row[-1].metric.name, row->metric.name) != 0)
            prometheus_write_heading(out, &metric);
        prometheus_write_sample(out, &metric, LABELS(row->label),
                                (double)health->readings[row - rows]);
        free(name);
    }
}

/* NOLINTBEGIN(readability-non-const-parameter): libmicrohttpd fixes the type */
static enum MHD_Result answer(void *health, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *body,
                              size_t *body_size, void **state)
/* NOLINTEND(readability-non-const-parameter) */
{
    const bool known =
        !strcmp(path, "/metrics") && (!strcmp(method, "GET") || !strcmp(method, "HEAD"));
    char *text;
    size_t size;
    FILE *out = memory_checked(open_memstream(&text, &size));

    (void)version, (void)body, (void)body_size, (void)state;
    if (known)
        write_metrics(health, out);
    else
        fputs("There is only GET /metrics.\n", out);
    fclose(out);

    struct MHD_Response *response =
        memory_checked(MHD_create_response_from_buffer(size, text, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, PROMETHEUS_CONTENT_TYPE);

    const enum MHD_Result result =
        MHD_queue_response(connection, known ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, response);
    MHD_destroy_response(response);
    return result;
}

int health_start(struct health **health, const struct listen_address *address,
                 enum source_kind kind, struct error *err)
{
    char bound[ENDPOINT_TEXT_SIZE];

    *health = NULL;
    if (!address->given)
        return 0;

    const int listener = listener_open(address, bound, err);
    if (listener < 0)
        return error_wrap(err, "--metrics");

    struct health *made = memory_alloc(1, sizeof *made);
    made->kind = kind;
    made->readings[SAMPLE] = 1;
    made->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, made,
        MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS_MAX, MHD_OPTION_END);
    if (!made->daemon) {
        free(made);
        return error_set(err, "cannot serve metrics on %s", bound);
    }
    log_info("metrics are at http://%s/metrics", bound);
    *health = made;
    return 0;
}

void health_stop(struct health *health)
{
    if (health)
        MHD_stop_daemon(health->daemon);
    free(health);
}
