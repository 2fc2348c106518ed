/* What the files of this folder share. */
#pragma once

#include <sched.h>

#include "dpdk/dpdk.h"
#include "dpdk/port.h"

/* One lcore and the queues that it polls. Under `spread` it has a channel, and one queue or none.
 */
struct loop {
    unsigned lcore;
    struct queue **queues;
    size_t queue_count;
    const struct queue *feeder; /* whose frames fill its channel; else NULL */
    unsigned channel;
};

struct dpdk {
    struct dpdk_settings settings;
    struct port *ports;
    size_t port_count;
    struct loop *loops;
    unsigned loop_count;
    int *sockets;
    size_t socket_count;
    cpu_set_t allowed_cpus; /* the process's, before the EAL pinned it */
    cpu_set_t spare_cpus;   /* those that do not poll; all of them, if each does */
};
