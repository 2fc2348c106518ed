/* Prometheus's text format. Write a metric's heading, then all its samples, then the next metric.
 */
#pragma once

#include <stdio.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum { METRIC_LABELS_MAX = 4 };
enum metric_type { METRIC_GAUGE, METRIC_COUNTER };

struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[METRIC_LABELS_MAX];
};

/* In the order of the metric's labels. They must be UTF-8; NULL is the empty value. */
struct label_values {
    const char *texts[METRIC_LABELS_MAX];
};

#define LABELS(...) ((struct label_values){{__VA_ARGS__}})
#define NO_LABELS LABELS(NULL)

void prometheus_write_heading(FILE *out, const struct metric *metric);
void prometheus_write_sample(FILE *out, const struct metric *metric, struct label_values values,
                             double value);
