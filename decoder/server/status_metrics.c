#include "decoder/server/status_metrics.h"

#include <math.h>

#include "common/prometheus.h"

#define NAMED(suffix) "wanprobe_collector_" suffix

static void write_refusals(const struct server_status *status, FILE *out)
{
    static const struct metric metric = {NAMED("refused_requests_total"),
                                         METRIC_COUNTER,
                                         "Requests refused, by the error's code.",
                                         {"code"}};

    prometheus_write_heading(out, &metric);
    for (enum refusal refusal = 0; refusal < REFUSAL_COUNT; refusal++)
        prometheus_write_sample(out, &metric, LABELS(refusal_code(refusal)),
                                (double)status->refusals[refusal]);
}

void status_metrics_write(const struct server_status *status, FILE *out)
{
    const struct collector_status *collector = &status->collector;
    const struct folder_status *folder = &collector->folder;
    const struct {
        const char *name;
        enum metric_type type;
        const char *help;
        double value; /* NAN: it does not apply */
    } rows[] = {
        {NAMED("stored_batches_total"), METRIC_COUNTER, "New batches.",
         (double)collector->batches_stored},
        {NAMED("repeated_batches_total"), METRIC_COUNTER, "Copies, which were dropped.",
         (double)collector->batches_repeated},
        {NAMED("stored_bytes_total"), METRIC_COUNTER, "The size of what was stored.",
         (double)collector->bytes_stored},
        {NAMED("rejected_files_total"), METRIC_COUNTER, "Damaged files found in the data folder.",
         (double)collector->files_rejected},
        {NAMED("joined_flows_total"), METRIC_COUNTER, "Flows joined into rollups.",
         (double)collector->joins.flows},
        {NAMED("joined_seconds_total"), METRIC_COUNTER,
         "Time joined. It rises faster than the clock while late data has time joined again.",
         (double)collector->joins.joined_ns / NS_PER_SECOND},
        {NAMED("pending_seconds"), METRIC_GAUGE, "Time that waits to be joined.",
         (double)collector->pending_ns / NS_PER_SECOND},
        {NAMED("waiting_uploads"), METRIC_GAUGE, "Uploads that were accepted and wait to be filed.",
         (double)collector->uploads.count},
        {NAMED("waiting_upload_bytes"), METRIC_GAUGE, "Their size.",
         (double)collector->uploads.bytes},
        {NAMED("waiting_files"), METRIC_GAUGE, "Files in the data folder that wait to be filed.",
         (double)collector->waiting_files},
        {NAMED("failing"), METRIC_GAUGE, "1 if the disk or the store failed last time.",
         collector->failing},
        {NAMED("folder_bytes"), METRIC_GAUGE, "The size of the data folder.",
         (double)folder->bytes},
        {NAMED("folder_max_bytes"), METRIC_GAUGE, "Its limit, max_size; 0 without one.",
         (double)folder->max_bytes},
        {NAMED("disk_free_bytes"), METRIC_GAUGE, "Free space on its disk.",
         folder->bytes ? (double)folder->disk_free_bytes : NAN},
        {NAMED("trimmed_batch_bytes_total"), METRIC_COUNTER, "Batches deleted early, for max_size.",
         (double)folder->batch_bytes_trimmed},
        {NAMED("trimmed_rollup_bytes_total"), METRIC_COUNTER,
         "Rollups deleted early, for max_size.", (double)folder->rollup_bytes_trimmed},
        {NAMED("repaired_databases_total"), METRIC_COUNTER, "Databases found damaged or old.",
         (double)folder->databases_repaired},
        {NAMED("lost_seconds"), METRIC_GAUGE, "Time whose rollups could not be made again.",
         (double)folder->lost_ns / NS_PER_SECOND},
        {NAMED("reload_failed"), METRIC_GAUGE, "1 if the last reload was refused.",
         status->reload_failed},
        {NAMED("connections"), METRIC_GAUGE, "Open connections.", (double)status->connections},
        {NAMED("certificate_expiry_timestamp_seconds"), METRIC_GAUGE,
         "When the TLS certificate expires.",
         status->certificate_expiry_seconds ? (double)status->certificate_expiry_seconds : NAN},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct metric metric = {
            .name = rows[i].name, .type = rows[i].type, .help = rows[i].help};

        if (isnan(rows[i].value))
            continue;
        prometheus_write_heading(out, &metric);
        prometheus_write_sample(out, &metric, NO_LABELS, rows[i].value);
    }
    write_refusals(status, out);
}
