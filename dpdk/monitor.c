#include "dpdk/monitor.h"

#include <linux/if_packet.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "common/log.h"
#include "common/memory.h"
#include "dpdk/spread.h"

enum { BALANCE_FRAMES = 100000 };

struct port_history {
    uint64_t missed, no_mbuf;
    uint64_t xstat_ids[DRIVER_XSTATS_MAX], xstats[DRIVER_XSTATS_MAX];
    unsigned xstat_count;
    uint64_t *part_frames; /* when the balance was last judged */
    bool lopsided;
    int link_status; /* -1 at first */
};

struct monitor {
    const struct dpdk *dpdk;
    struct port_history *ports;
};

static bool hides_drops(const struct port *port)
{
    struct rte_eth_stats stats;

    return port->driver->hides_drops || rte_eth_stats_get(port->id, &stats) < 0;
}

/* A virtual function has none of the physical port's counters. */
static void find_xstats(const struct port *port, struct port_history *history)
{
    const char *const *names = port->driver->drop_xstats;

    for (size_t i = 0; i < DRIVER_XSTATS_MAX && names[i]; i++)
        if (rte_eth_xstats_get_id_by_name(port->id, names[i],
                                          &history->xstat_ids[history->xstat_count]) == 0)
            history->xstat_count++;
}

/* A counter that went back was reset. */
static uint64_t growth(uint64_t *last, uint64_t now)
{
    const uint64_t more = now >= *last ? now - *last : now;

    *last = now;
    return more;
}

/* The kernel clears its count when it is read. */
static uint64_t take_socket_drops(int fd)
{
    struct tpacket_stats stats;
    socklen_t size = sizeof stats;

    return getsockopt(fd, SOL_PACKET, PACKET_STATISTICS, &stats, &size) == 0 ? stats.tp_drops : 0;
}

static uint64_t xstats_growth(const struct port *port, struct port_history *history)
{
    uint64_t values[DRIVER_XSTATS_MAX], more = 0;

    if (!history->xstat_count ||
        rte_eth_xstats_get_by_id(port->id, history->xstat_ids, values, history->xstat_count) < 0)
        return 0;
    for (unsigned i = 0; i < history->xstat_count; i++)
        more += growth(&history->xstats[i], values[i]);
    return more;
}

static void add_drops(const struct port *port, struct port_history *history,
                      struct dpdk_drops *drops)
{
    struct rte_eth_stats stats;

    /* net_af_packet never asks its sockets; net_pcap does, and calls the answer imissed. */
    for (size_t i = 0; port->kind == PORT_AF_PACKET && i < port->socket_count; i++)
        drops->kernel_frames += take_socket_drops(port->sockets[i]);
    drops->nic_frames += xstats_growth(port, history);
    if (rte_eth_stats_get(port->id, &stats) < 0)
        return;
    if (port_is_kernel_socket(port))
        drops->kernel_frames += growth(&history->missed, stats.imissed);
    else
        drops->nic_frames += growth(&history->missed, stats.imissed + stats.ierrors);
    drops->mbuf_frames += growth(&history->no_mbuf, stats.rx_nombuf);
}

static void check_link(const struct port *port, struct port_history *history)
{
    struct rte_eth_link link;

    if (port->kind != PORT_NIC || rte_eth_link_get_nowait(port->id, &link) < 0 ||
        link.link_status == history->link_status)
        return;
    history->link_status = link.link_status;
    if (link.link_status == RTE_ETH_LINK_UP)
        log_notice("%s: link is up, %s", port->name, rte_eth_link_speed_to_str(link.link_speed));
    else
        log_warning("%s: link is down", port->name);
}

/* Under `spread` a part is one channel of a queue, else one queue. */
static unsigned parts_each(const struct dpdk *dpdk)
{
    return MAX_OF(dpdk->settings.spread, 1u);
}

static uint64_t frames_of_part(const struct port *port, unsigned part, unsigned each)
{
    const struct queue *queue = &port->queues[part / each];

    return queue->spread ? channel_frames(spread_channel(queue->spread, part % each))
                         : queue->frames;
}

/* Three times a fair share. The lower bound catches a tunnel for each direction. */
static bool is_lopsided(unsigned percent, unsigned parts)
{
    return percent >= MIN_OF(MAX_OF(300 / parts, 45u), 90u);
}

static void check_balance(const struct port *port, struct port_history *history, unsigned each)
{
    const unsigned parts = port->queue_count * each;
    const struct spread *spread = port->queues->spread;
    const unsigned metering = port->queue_count * (spread ? spread_metering_count(spread) : 1);
    uint64_t total = 0, most = 0;
    unsigned busiest = 0;

    for (unsigned i = 0; i < parts; i++) {
        const uint64_t frames = frames_of_part(port, i, each) - history->part_frames[i];

        total += frames;
        if (frames > most) {
            most = frames;
            busiest = i;
        }
    }
    if (metering == 1 || total < BALANCE_FRAMES)
        return;
    for (unsigned i = 0; i < parts; i++)
        history->part_frames[i] = frames_of_part(port, i, each);

    const unsigned percent = (unsigned)(100 * most / total);
    const bool was_lopsided = history->lopsided;

    history->lopsided = is_lopsided(percent, metering);
    if (!history->lopsided || was_lopsided)
        return;
    if (each == 1)
        log_warning("%s: queue %u takes %u%% of the frames, so one core sets the limit; if they "
                    "are in a tunnel that the port cannot see into, use --spread",
                    port->name, busiest, percent);
    else
        log_warning("%s: one lcore meters %u%% of the frames in spite of --spread; they are "
                    "between few hosts, or in an encrypted tunnel",
                    port->name, percent);
}

struct monitor *monitor_new(const struct dpdk *dpdk)
{
    struct monitor *monitor = memory_alloc(1, sizeof *monitor);

    monitor->dpdk = dpdk;
    monitor->ports = memory_alloc(dpdk->port_count, sizeof *monitor->ports);
    for (size_t i = 0; i < dpdk->port_count; i++) {
        const struct port *port = &dpdk->ports[i];

        monitor->ports[i].part_frames =
            memory_alloc((size_t)port->queue_count * parts_each(dpdk), sizeof(uint64_t));
        monitor->ports[i].link_status = -1;
        find_xstats(port, &monitor->ports[i]);
        if (hides_drops(port))
            log_warning("%s: %s does not report drops; give probe-decode the switch's counters "
                        "to see what is missed",
                        port->name, port->info.driver_name);
    }
    monitor_check(monitor);
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    for (size_t i = 0; i < monitor->dpdk->port_count; i++)
        free(monitor->ports[i].part_frames);
    free(monitor->ports);
    free(monitor);
}

struct dpdk_drops monitor_check(struct monitor *monitor)
{
    struct dpdk_drops drops = {0};

    for (size_t i = 0; i < monitor->dpdk->port_count; i++) {
        const struct port *port = &monitor->dpdk->ports[i];

        add_drops(port, &monitor->ports[i], &drops);
        check_link(port, &monitor->ports[i]);
        check_balance(port, &monitor->ports[i], parts_each(monitor->dpdk));
    }
    return drops;
}
