/*
 * What the long-running programs share: how they learn to stop or to reload, and how they tell
 * people and systemd that they are up. Safe from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

struct config;

/* From here on SIGTERM and SIGINT ask for a stop, SIGHUP for a reload, and SIGPIPE is ignored. */
void daemon_catch_signals(void);

/* The same without SIGHUP, for a command that must end with its terminal. */
void daemon_catch_stop_signals(void);

/* One relaxed load until the stop, so fit for a poll loop. The first to see it tells systemd. */
bool daemon_stopping(void);
void daemon_stop(void);

/* True once after any number of SIGHUPs. */
bool daemon_take_reload(void);

/* Takes the configuration over, unless it fails. */
typedef int config_adopter(void *context, struct config *config, struct error *err);

/* Reads the configuration again, offers it, and logs how that went. `path` may be NULL. */
void daemon_reload_config(const char *path, config_adopter *adopt, void *context);

/* Sleeps that long; returns early, and false, once a stop was asked for. SIGHUP does not end it. */
bool daemon_sleep(int64_t duration_ns);

/* Logs "ready: ...", the line that scripts wait for, and tells systemd. */
void daemon_ready(const char *format, ...) PRINTF_LIKE(1, 2);

/*
 * Feeds systemd's watchdog, if there is one. Call it every few seconds at least, from a loop that
 * proves progress. It costs a look at the clock, and sends four messages a watchdog period.
 */
void daemon_alive(void);
