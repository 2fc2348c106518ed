/*
 * Flows' times, moved from the router's clock to the receiver's, which hosts' clocks agree with. A
 * record's age when it was sent is right even where the router's date is wrong.
 */
#pragma once

#include <stdlib.h>

#include "common/timestamp.h"
#include "probe/exports/router.h"

/* A datagram's own time is in whole seconds, and it takes a moment to come. */
#define ROUTER_CLOCK_TOLERANCE_NS (2 * NS_PER_SECOND)

/* What to add to a time of the router's. */
static inline int64_t router_clock_offset(int64_t exported_ns, int64_t arrived_ns)
{
    return llabs(arrived_ns - exported_ns) <= ROUTER_CLOCK_TOLERANCE_NS ? 0
                                                                        : arrived_ns - exported_ns;
}

/* The moment with that uptime, given one with another. Uptimes wrap after 49 days. */
static inline int64_t time_of_uptime(uint32_t uptime_ms, uint32_t known_ms, int64_t known_ns)
{
    return known_ns + (int32_t)(uptime_ms - known_ms) * NS_PER_MS;
}

/* Sets the record's times; both are its arrival if the template has none. */
void flow_time_read(struct domain *domain, const struct message *message, struct fields fields,
                    struct export_record *record);
