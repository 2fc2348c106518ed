/* Which lcore polls which queue, and which CPUs that leaves for the other threads. */
#pragma once

#include "dpdk/state.h"

/* Fills in the loops, each queue's NUMA node and the spare CPUs. */
int lcores_assign(struct dpdk *dpdk, struct error *err);

/* Move the calling thread. */
void lcores_enter(unsigned lcore);
void lcores_leave(const struct dpdk *dpdk);
