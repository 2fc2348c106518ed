/* The agent's loop: drains the kernel's tables, and writes a batch for every interval. */
#pragma once

#include "agent/tracer.h"
#include "agent/usage.h"
#include "proto/writer.h"

/* Runs until daemon_stopping(), then writes the unfinished interval. Sets the wall offset itself.
 */
int monitor_run(struct tracer_settings settings, const char *host, struct usage_feed *usage,
                struct batch_sink sink, struct error *err);
