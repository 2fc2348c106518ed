/* Has the NIC share a port's frames among its queues, by connection. */
#pragma once

#include "dpdk/port.h"

/* Before the port is configured. */
void rss_configure(const struct port *port, struct rte_eth_conf *conf);

/* Once it has started, for drivers that look into a tunnel only if a flow rule asks. */
void rss_open_tunnels(const struct port *port);
