/* --dpdk: joins the poll loops of dpdk/ to the meters. */
#include <stdlib.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "dpdk/dpdk.h"
#include "probe/capture/metering.h"

struct dpdk_run {
    struct metering metering;
    struct netdev *netdevs; /* one for each interface behind a virtual port */
    size_t netdev_count;
    bool failed;
    struct error err;
};

static void *open_loop(void *context, unsigned index, struct error *err)
{
    return metering_open_loop(&((struct dpdk_run *)context)->metering, index, err);
}

static void tick(void *loop, int64_t now_ns, unsigned backlog_percent)
{
    loop_meter_tick(loop, now_ns, backlog_percent);
}

static void count(void *loop, const struct burst *burst)
{
    loop_meter_count(loop, burst);
}

static void hash(void *loop, const struct burst *burst, uint32_t hashes[BURST_MAX])
{
    meter_hash_hosts(((struct loop_meter *)loop)->meter, burst, hashes);
}

static void ready(void *context, const char *ports)
{
    metering_ready(&((struct dpdk_run *)context)->metering, ports);
}

static void watch(void *context, const struct dpdk_drops *drops)
{
    struct dpdk_run *run = context;
    struct loss loss = {
        .nic_frames = drops->nic_frames,
        .mbuf_frames = drops->mbuf_frames,
        .kernel_frames = drops->kernel_frames,
    };

    for (size_t i = 0; i < run->netdev_count; i++)
        loss.nic_frames += netdev_take_oversize(&run->netdevs[i]);
    metering_watch(&run->metering, &loss);
    for (size_t i = 0; i < run->netdev_count && !daemon_stopping(); i++) {
        if (netdev_watch(&run->netdevs[i], &run->err) < 0) {
            run->failed = true;
            daemon_stop();
        }
    }
}

static void damaged(void *context, const char *message)
{
    capture_report_damage(((struct dpdk_run *)context)->metering.capture, message);
}

static bool is_known(const struct dpdk_run *run, const struct netdev *netdev)
{
    for (size_t i = 0; i < run->netdev_count; i++)
        if (run->netdevs[i].index == netdev->index)
            return true;
    return false;
}

static int adopt_sockets(struct dpdk_run *run, const struct dpdk *dpdk, enum outgoing outgoing,
                         struct error *err)
{
    size_t socket_count;
    const int *sockets = dpdk_packet_sockets(dpdk, &socket_count);

    run->netdevs = memory_alloc(socket_count + 1, sizeof *run->netdevs);
    for (size_t i = 0; i < socket_count; i++) {
        struct netdev *netdev = &run->netdevs[run->netdev_count];

        /* Uncut, because the drivers take a frame's length from what they get of it. */
        if (netdev_adopt(netdev, sockets[i], outgoing, INT32_MAX, err) < 0)
            return -1;
        if (!is_known(run, netdev)) {
            netdev_announce(netdev);
            run->netdev_count++;
        }
    }
    return 0;
}

static int meter_ports(struct dpdk_run *run, struct dpdk *dpdk, struct capture_run *capture,
                       struct error *err)
{
    const struct dpdk_consumer consumer = {run,  open_loop, tick,  count,
                                           hash, ready,     watch, damaged};
    const bool files = dpdk_reads_files(dpdk);

    if (adopt_sockets(run, dpdk, capture->line->outgoing, err) < 0 ||
        metering_start(&run->metering, capture, files ? CLOCK_OF_PACKETS : CLOCK_OF_WALL,
                       dpdk_loop_count(dpdk), err) < 0)
        return -1;

    int result = files ? dpdk_run_files(dpdk, &consumer, capture->line->duration_ns, err)
                       : dpdk_run_live(dpdk, &consumer, err);

    if (run->failed)
        result = error_set(err, "%s", run->err.message);
    return metering_finish(&run->metering, result, err);
}

int capture_from_dpdk(struct capture_run *capture, struct error *err)
{
    const struct dpdk_settings settings = {
        .eal_arguments = capture->line->eal_arguments,
        .queues = capture->line->queues,
        .spread = capture->line->spread,
        .mbuf_bytes = capture->line->mbuf_bytes,
        .busy_poll = capture->line->busy_poll,
    };
    struct dpdk *dpdk = dpdk_open(&settings, err);
    struct dpdk_run run = {0};
    const int result = dpdk ? meter_ports(&run, dpdk, capture, err) : -1;

    free(run.netdevs);
    dpdk_close(dpdk);
    return result;
}

int check_dpdk_arguments(const char *eal_arguments, struct error *err)
{
    return dpdk_check_arguments(eal_arguments, err);
}

void capture_check_dpdk(struct preflight *preflight, const char *eal_arguments)
{
    dpdk_preflight(eal_arguments,
                   &(struct dpdk_needs){preflight, capture_check_interface, capture_check_file});
}
