/* Serves GET /metrics to Prometheus, on a thread of its own. */
#pragma once

#include <stdio.h>

#include "common/listener.h"

#define METRICS_OPTION(at)                                                                    \
    {                                                                                         \
        "metrics", "ADDRESS:PORT", option_listen_address, at, "serve /metrics for Prometheus" \
    }

struct metrics_server;

/* Called on the server's thread, for each request. */
typedef void metrics_writer(const void *context, FILE *out);

/* Leaves `server` NULL if no address was given. */
int metrics_server_start(struct metrics_server **server, const struct listen_address *address,
                         metrics_writer *write, const void *context, struct error *err);
void metrics_server_stop(struct metrics_server *server);
