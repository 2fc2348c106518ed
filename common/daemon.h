/* What the long-running programs share: how they learn to stop, and how they say they are up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* From here on SIGTERM and SIGINT ask for a stop, and SIGPIPE is ignored. */
void daemon_catch_signals(void);

/* One relaxed load: cheap enough for a poll loop. */
bool daemon_stopping(void);
void daemon_stop(void);

/* Sleeps that long; returns early, and false, once a stop was asked for. */
bool daemon_sleep(int64_t duration_ns);

/* Logs "ready: ...", the line that scripts wait for. */
void daemon_ready(const char *format, ...) PRINTF_LIKE(1, 2);
