/*
 * Templates, rates and sequence numbers, kept over a restart: a router may not repeat the first two
 * for half an hour, and the last show what it sent meanwhile. The file is JSON.
 */
#pragma once

#include "probe/exports/router.h"

/* Gives text to be freed. */
char *saved_state_format(struct router *const *routers, size_t count);

/* Passes over other routers, and what is too old to be trusted. */
int saved_state_parse(struct router *const *routers, size_t count, const char *text, size_t size,
                      int64_t now_ns, struct error *err);
