/*
 * A probe's or an agent's metrics, counted from the batches on their way into the spool. They read
 * only the headers of finished intervals, so they cost the packet path nothing, and cannot tell who
 * talked to whom.
 */
#pragma once

#include <stdio.h>

#include "proto/writer.h"

struct spool_metrics;

/* Release it with free(). */
struct spool_metrics *spool_metrics_new(enum source_kind kind);

/* The sink passes everything on to `next`. */
struct batch_sink spool_metrics_sink(struct spool_metrics *metrics, struct batch_sink next);

/* A metrics_writer, whose context is a struct spool_metrics. */
void spool_metrics_write(const void *context, FILE *out);
