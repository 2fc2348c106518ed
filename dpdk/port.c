#include "dpdk/port.h"

#include <stdio.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_malloc.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/units.h"
#include "dpdk/rss.h"
#include "dpdk/spread.h"

enum {
    RX_DESCRIPTORS = 4096,
    TX_DESCRIPTORS = 512, /* nothing is sent, but some drivers do not start without the queues */
    POOL_CACHE_MBUFS = 256,
    JUMBO_MTU = 9216,
    FRAME_OVERHEAD_BYTES = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN,
    MBUF_BYTES_MAX = UINT16_MAX - RTE_PKTMBUF_HEADROOM,
    BUFFER_UNIT_BYTES = 1024, /* drivers round a buffer down to a multiple of this, or of less */
};

static int refused(const char *step, int code, struct error *err)
{
    return error_set(err, "the driver refused to %s (%s); --log-level=pmd.*:debug shows why", step,
                     rte_strerror(-code));
}

static bool can_chain(const struct port *port)
{
    return port->info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER && !port->driver->whole_frames;
}

/* Only a NIC filters by size. */
static uint16_t largest_mtu(const struct port *port)
{
    if (port->kind != PORT_NIC || port->info.max_rx_pktlen < RTE_ETHER_MTU + FRAME_OVERHEAD_BYTES)
        return RTE_ETHER_MTU;
    return (uint16_t)MIN_OF(MIN_OF((uint32_t)JUMBO_MTU, (uint32_t)port->info.max_mtu),
                            port->info.max_rx_pktlen - FRAME_OVERHEAD_BYTES);
}

static uint32_t choose_mbuf_bytes(const struct port *port, unsigned wanted)
{
    const uint32_t chain_max = can_chain(port) ? port->driver->chain_max : 1;
    uint32_t least = MAX_OF(port->whole_bytes, port->info.min_rx_bufsize);

    if (port->kind == PORT_NIC && chain_max) {
        const uint32_t frame_bytes = (uint32_t)largest_mtu(port) + FRAME_OVERHEAD_BYTES;
        const uint32_t each = (frame_bytes + chain_max - 1) / chain_max;

        least = MAX_OF(least, RTE_ALIGN_CEIL(each, BUFFER_UNIT_BYTES));
    }
    /* A looped file lies in the pool, and the smaller that is, the more of it stays in cache. */
    if (!wanted)
        wanted = port->kind == PORT_LOOPED ? RTE_CACHE_LINE_SIZE : RTE_MBUF_DEFAULT_DATAROOM;
    return MAX_OF(least, wanted);
}

static int make_pool(const struct port *port, struct queue *queue, uint32_t mbuf_bytes,
                     struct error *err)
{
    /* A NIC holds a ring of mbufs, or two if it chains; other drivers take a burst at a time. */
    const uint64_t rings = port->driver->whole_frames ? 1 : 2;
    const uint32_t longest =
        port->kind == PORT_FILE ? queue->survey.longest_bytes : RTE_ETHER_MAX_JUMBO_FRAME_LEN;
    const uint64_t held = port->kind == PORT_NIC      ? rings * queue->ring_frames
                          : port->kind == PORT_LOOPED ? queue->survey.frames
                                                      : 0;
    const bool whole = port->whole_bytes || port->driver->whole_frames;
    const uint32_t segments = whole ? 1 : longest / mbuf_bytes + 2;
    const uint64_t in_flight = BURST_MAX + (queue->spread ? spread_capacity(queue->spread) : 0);
    const uint64_t count = held + in_flight * segments + UINT64_C(3) * POOL_CACHE_MBUFS;
    const int device_socket = rte_eth_dev_socket_id(port->id);
    const bool by_device = port->kind == PORT_NIC && device_socket >= 0;
    char name[RTE_MEMPOOL_NAMESIZE], size[UNIT_TEXT_SIZE];

    snprintf(name, sizeof name, "rx_%u_%u", port->id, queue->id);
    if (by_device)
        queue->socket = device_socket;
    if (count <= UINT32_MAX)
        queue->pool =
            rte_pktmbuf_pool_create(name, (unsigned)count, POOL_CACHE_MBUFS, 0,
                                    (uint16_t)(mbuf_bytes + RTE_PKTMBUF_HEADROOM), queue->socket);
    if (queue->pool)
        return 0;

    const size_t each = mbuf_bytes + RTE_PKTMBUF_HEADROOM + sizeof(struct rte_mbuf) + 128;

    return error_set(err,
                     "queue %u needs about %s for its mbufs on NUMA node %d; raise -m, or reserve "
                     "more hugepages there with wanprobe-hugepages",
                     queue->id, bytes_format((double)count * (double)each, size), queue->socket);
}

static int set_up_queues(struct port *port, uint16_t tx_count, uint32_t mbuf_bytes,
                         struct error *err)
{
    uint16_t rx_ring = RX_DESCRIPTORS, tx_ring = TX_DESCRIPTORS;
    struct rte_eth_rxconf rx_conf = port->info.default_rxconf;
    int code = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &rx_ring, &tx_ring);

    /*
     * One full queue should not hold up the others, unless its drops would go uncounted. Not every
     * driver of one queue can drop.
     */
    rx_conf.rx_drop_en |= port->queue_count > 1 && port->info.flow_type_rss_offloads &&
                          !port->driver->hides_queue_drops;
    rx_conf.offloads = 0;
    for (uint16_t i = 0; code == 0 && i < port->queue_count; i++) {
        struct queue *queue = &port->queues[i];

        if (port->kind == PORT_NIC)
            queue->ring_frames = rx_ring;
        if (!queue->pool && make_pool(port, queue, mbuf_bytes, err) < 0)
            return -1;
        code = rte_eth_rx_queue_setup(port->id, i, rx_ring, (unsigned)queue->socket, &rx_conf,
                                      queue->pool);
        if (code == 0 && i < tx_count)
            code = rte_eth_tx_queue_setup(port->id, i, tx_ring, (unsigned)queue->socket, NULL);
    }
    return code < 0 ? refused("set up its queues", code, err) : 0;
}

/* No offload is asked for but chaining: LRO and VLAN stripping would change what is counted. */
static int start_with_mtu(struct port *port, uint16_t mtu, uint32_t mbuf_bytes, struct error *err)
{
    const uint16_t tx_count = MIN_OF(port->queue_count, port->info.max_tx_queues);
    struct rte_eth_conf conf = {.rxmode.mtu = mtu};

    if (can_chain(port) && (uint32_t)mtu + FRAME_OVERHEAD_BYTES > mbuf_bytes)
        conf.rxmode.offloads = RTE_ETH_RX_OFFLOAD_SCATTER;
    rss_configure(port, &conf);

    int code = rte_eth_dev_configure(port->id, port->queue_count, tx_count, &conf);

    if (code < 0)
        return refused("be configured", code, err);
    if (port->driver->shares_interface && mtu != port->found_mtu &&
        (code = rte_eth_dev_set_mtu(port->id, mtu)) < 0)
        return refused("set its MTU, which takes CAP_NET_ADMIN", code, err);
    if (set_up_queues(port, tx_count, mbuf_bytes, err) < 0)
        return -1;
    if ((code = rte_eth_dev_start(port->id)) < 0)
        return refused("start", code, err);
    port->started = true;
    return 0;
}

/* No mirrored frame is addressed to this port. */
static void accept_everything(const struct port *port)
{
    if (rte_eth_promiscuous_enable(port->id) < 0)
        log_warning("%s: cannot be made promiscuous, so it may miss mirrored frames; a virtual "
                    "function needs \"ip link set PF vf N trust on\"",
                    port->name);

    const int code = rte_eth_allmulticast_enable(port->id);

    if (code < 0 && code != -ENOTSUP)
        log_warning("%s: cannot take all multicast: %s", port->name, rte_strerror(-code));
}

/* A NIC that waits for a full queue would pause the switch, which drops where nobody counts. */
static void never_pause(const struct port *port)
{
    struct rte_eth_fc_conf control = {0};
    int code = rte_eth_dev_flow_ctrl_get(port->id, &control);

    control.mode = RTE_ETH_FC_NONE;
    if (code < 0 || (code = rte_eth_dev_flow_ctrl_set(port->id, &control)) < 0)
        log_warning("%s: cannot turn pause frames off (%s); have the switch ignore them",
                    port->name, rte_strerror(-code));
}

int port_start(struct port *port, unsigned mbuf_bytes, struct error *err)
{
    uint16_t mtu = largest_mtu(port);

    rte_eth_dev_get_mtu(port->id, &port->found_mtu);
    mbuf_bytes = choose_mbuf_bytes(port, mbuf_bytes);
    if (mbuf_bytes > MBUF_BYTES_MAX)
        return error_set(err, "%s: its frames must fit one mbuf, and %u bytes are more than %d",
                         port->name, mbuf_bytes, MBUF_BYTES_MAX);

    int result = start_with_mtu(port, mtu, mbuf_bytes, err);

    if (result < 0 && port->kind == PORT_NIC && mtu > port->found_mtu) {
        log_info("%s: with an MTU of %u, %s", port->name, mtu, err->message);
        mtu = port->found_mtu;
        result = start_with_mtu(port, mtu, mbuf_bytes, err);
    }
    if (result < 0)
        return error_wrap(err, "%s", port->name);
    if (port->kind != PORT_NIC)
        return 0;
    if (mtu < 9000)
        log_warning("%s: takes an MTU of %u only, so it will miss jumbo frames", port->name, mtu);
    accept_everything(port);
    if (port->driver->hides_queue_drops)
        never_pause(port);
    rss_open_tunnels(port);
    return 0;
}

void port_close(struct port *port)
{
    if (port->started) {
        if (port->kind == PORT_NIC)
            rte_eth_promiscuous_disable(port->id);
        rte_eth_dev_stop(port->id);
        rte_eth_dev_close(port->id);
    }
    for (unsigned i = 0; port->queues && i < port->queue_count; i++) {
        /* The driver of a port that did not start may still hold mbufs. */
        if (port->started)
            rte_mempool_free(port->queues[i].pool);
        spread_free(port->queues[i].spread);
        file_survey_clear(&port->queues[i].survey);
    }
    rte_free(port->queues);
    free(port->sockets);
}
