#include "dpdk/dpdk.h"

#include <stdlib.h>

#include <rte_lcore.h>

#include "common/memory.h"
#include "dpdk/eal.h"
#include "dpdk/lcores.h"
#include "dpdk/spread.h"
#include "dpdk/state.h"

static int identify_ports(struct dpdk *dpdk, struct error *err)
{
    /* The main lcore is kept for export unless the user asks for more queues. */
    const unsigned count = rte_eth_dev_count_avail();
    const unsigned lcores_each =
        dpdk->settings.spread ? 1 : MAX_OF((rte_lcore_count() - 1) / count, 1u);

    dpdk->ports = memory_alloc(count, sizeof *dpdk->ports);
    for (uint16_t id = 0; dpdk->port_count < count; id++) {
        struct port *port = &dpdk->ports[dpdk->port_count++];

        id = (uint16_t)rte_eth_find_next_owned_by(id, RTE_ETH_DEV_NO_OWNER);
        if (port_identify(port, id, dpdk->settings.queues, lcores_each, err) < 0)
            return -1;
        if ((port->kind == PORT_FILE) != dpdk_reads_files(dpdk))
            return error_set(err,
                             "of %s and %s one reads a file and one is live, and their clocks "
                             "differ; run a probe for each",
                             dpdk->ports[0].name, port->name);

        dpdk->sockets = memory_resize(dpdk->sockets, dpdk->socket_count + port->socket_count + 1,
                                      sizeof *dpdk->sockets);
        for (size_t i = 0; i < port->socket_count; i++)
            dpdk->sockets[dpdk->socket_count++] = port->sockets[i];
    }
    return 0;
}

static int make_spreads(struct dpdk *dpdk, struct error *err)
{
    for (struct port *port = dpdk->ports; port < dpdk->ports + dpdk->port_count; port++)
        for (struct queue *queue = port->queues; queue < port->queues + port->queue_count; queue++)
            if (!(queue->spread =
                      spread_new(queue, dpdk->settings.spread, port->kind != PORT_NIC, err)))
                return -1;
    return 0;
}

static int start(struct dpdk *dpdk, struct error *err)
{
    if (sched_getaffinity(0, sizeof dpdk->allowed_cpus, &dpdk->allowed_cpus) < 0)
        return error_set(err, "cannot read this process's CPUs: %m");
    if (eal_start(dpdk->settings.eal_arguments, err) < 0 || identify_ports(dpdk, err) < 0)
        return -1;
    if (lcores_assign(dpdk, err) < 0 || (dpdk->settings.spread && make_spreads(dpdk, err) < 0))
        return -1;
    for (size_t i = 0; i < dpdk->port_count; i++)
        if (port_start(&dpdk->ports[i], dpdk->settings.mbuf_bytes, err) < 0)
            return -1;
    lcores_leave(dpdk);
    eal_forward_log();
    return 0;
}

struct dpdk *dpdk_open(const struct dpdk_settings *settings, struct error *err)
{
    struct dpdk *dpdk = memory_alloc(1, sizeof *dpdk);

    dpdk->settings = *settings;
    if (start(dpdk, err) == 0)
        return dpdk;
    eal_show_log();
    dpdk_close(dpdk);
    return NULL;
}

void dpdk_close(struct dpdk *dpdk)
{
    if (!dpdk)
        return;
    for (size_t i = 0; i < dpdk->port_count; i++)
        port_close(&dpdk->ports[i]);
    for (unsigned i = 0; i < dpdk->loop_count; i++)
        free(dpdk->loops[i].queues);
    eal_stop();
    free(dpdk->sockets);
    free(dpdk->loops);
    free(dpdk->ports);
    free(dpdk);
}

unsigned dpdk_loop_count(const struct dpdk *dpdk)
{
    return dpdk->loop_count;
}

const int *dpdk_packet_sockets(const struct dpdk *dpdk, size_t *count)
{
    *count = dpdk->socket_count;
    return dpdk->sockets;
}
