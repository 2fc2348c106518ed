/* One HTTP request to a receiver. */
#pragma once

#include <jansson.h>

#include "common/notify_config.h"

/* Whether the receiver's URL can be had, which may take reading its file. */
int delivery_check(const struct notify_config *receiver, struct error *err);

/* Takes the message over. The error does not hold the URL's path, which may be a secret. */
int delivery_post(const struct notify_config *receiver, json_t *message, struct error *err);
