/*
 * A service's bytes pass to the users and datasets that they were moved for. On one route, a user's
 * part is their usage over the larger of all usage and the service's own payload, so telemetry that
 * is missing leaves bytes with the service, and telemetry that is exaggerated creates none.
 */
#pragma once

#include "decoder/facts/share.h"
#include "decoder/join/payload.h"

struct services {
    struct catalog *catalog;
    const struct accounts *accounts;
    const struct placer *placer;
    struct share_stream *out;
    struct payload payload; /* the caller fills and finishes it */

    size_t cursor;     /* on the catalog's row index */
    struct map active; /* usage records that have not ended, by id */

    /* The current slot */
    struct portion *portions;
    size_t portion_count, portion_capacity;
    struct map routes;
};

void services_init(struct services *services, struct catalog *catalog,
                   const struct accounts *accounts, const struct placer *placer,
                   struct share_stream *out);
void services_release(struct services *services);

/*
 * A record is weighed against the service's payload over its whole span, unless that is longer than
 * a day: its end is then more likely a placeholder than a time, and its bytes are spread evenly.
 */
static inline bool usage_is_weighed(struct span span)
{
    return span_length(span) <= NS_PER_DAY;
}

/* The time whose payload matters to the usage records that reach into `range`; empty with none. */
struct span services_usage_span(struct catalog *catalog, struct span range);

void services_enter_slot(struct services *services, struct span slot);

/* Sends the shares on, split where a service pays. The context is the services. */
void services_pass_on(void *context, const struct share *shares, size_t count);
