/*
 * Tells each [notify] section's receiver of full links and silent sources. Each has a thread, which
 * only reads the data folder, so a receiver that is down holds up neither the join nor the others.
 */
#pragma once

#include "decoder/notify/watch.h"

struct notifier;

/* What can be told before the start. */
int notifier_check(const struct config *config, struct error *err);

/*
 * It borrows `console`, the URL where a section gives none, and what `watch` points to but for its
 * `receiver`. If a thread cannot be had, it logs that.
 */
struct notifier *notifier_start(const struct watch *watch, const char *console);

/* Waits for a request that is under way, lest it be sent twice. Accepts NULL. */
void notifier_stop(struct notifier *notifier);

int notifier_send_test(const struct notify_config *receiver, const char *console,
                       struct error *err);
