/* A port and its receive queues, set up to take everything that a mirror sends. */
#pragma once

#include <rte_ethdev.h>

#include "dpdk/dpdk.h"
#include "dpdk/driver.h"
#include "dpdk/queue.h"

enum port_kind {
    PORT_NIC,       /* with descriptor rings: also any driver that is not named below */
    PORT_AF_PACKET, /* net_af_packet */
    PORT_LIBPCAP,   /* net_pcap on an interface */
    PORT_FILE,      /* net_pcap on files, read once */
    PORT_LOOPED,    /* net_pcap with infinite_rx */
    PORT_NULL,      /* net_null */
};

struct port {
    uint16_t id;
    char name[RTE_ETH_NAME_MAX_LEN];
    struct rte_eth_dev_info info;
    const struct driver *driver;
    enum port_kind kind;
    struct queue *queues;
    uint16_t queue_count;
    uint16_t found_mtu;   /* before it was configured */
    uint32_t whole_bytes; /* what one mbuf must hold, where the driver cannot chain them */
    int *sockets;         /* AF_PACKET, the driver's */
    size_t socket_count;
    bool started;
};

static inline bool port_is_kernel_socket(const struct port *port)
{
    return port->kind == PORT_AF_PACKET || port->kind == PORT_LIBPCAP;
}

/*
 * Finds out what is behind the port, and makes its queues: as many as the device has where its
 * arguments fix that, else `wanted_queues`, else up to `lcores`. Close the port either way.
 */
int port_identify(struct port *port, uint16_t id, unsigned wanted_queues, unsigned lcores,
                  struct error *err);

int port_start(struct port *port, unsigned mbuf_bytes, struct error *err);
void port_close(struct port *port);
