/* Incidents as the JSON that a webhook or Alertmanager takes. */
#pragma once

#include "decoder/notify/incidents.h"

/* Alertmanager forgets its alerts when it restarts, and ends those that are not repeated. */
#define ALERT_REPEAT_NS (30 * NS_PER_SECOND)

/* Alertmanager tells nobody of an alert that ends within its group_wait, 30 s by default. */
#define ALERT_SHORTEST_NS NS_PER_MINUTE

/*
 * One message about incidents of one kind, which have all begun or all ended. Only sources come
 * several at a time. `console` is its URL.
 */
json_t *message_for_webhook(struct incident *const *incidents, size_t count, bool of_end,
                            const char *console);

/* Gives the incident its labels if it has none. */
json_t *message_for_alertmanager(struct incident *incident, bool of_end, const char *console);
