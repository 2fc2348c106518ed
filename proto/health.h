/*
 * A source's /metrics. It sits in front of the spool and reads the headers of finished intervals,
 * so it costs the packet path nothing, and cannot tell who talked to whom.
 */
#pragma once

#include "common/listener.h"
#include "proto/writer.h"

#define HEALTH_OPTION(at)                                                                     \
    {                                                                                         \
        "metrics", "ADDRESS:PORT", option_listen_address, at, "serve /metrics for Prometheus" \
    }

struct health;

/* Leaves `health` NULL if no address was given. */
int health_start(struct health **health, const struct listen_address *address,
                 enum source_kind kind, struct error *err);

/* Both accept NULL. The sink passes everything on to `next`. */
struct batch_sink health_sink(struct health *health, struct batch_sink next);
void health_stop(struct health *health);
