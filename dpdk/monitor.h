/* Watches live ports from outside the poll loops: drops, links, and how even the queues are. */
#pragma once

#include "dpdk/state.h"

struct monitor;

/* Drops count from here. */
struct monitor *monitor_new(const struct dpdk *dpdk);
void monitor_free(struct monitor *monitor);

/* Logs what changed, and returns the drops since the last call. */
struct dpdk_drops monitor_check(struct monitor *monitor);
