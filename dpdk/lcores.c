#include "dpdk/lcores.h"

#include <rte_lcore.h>

#include "common/log.h"
#include "common/memory.h"

/* Lower is better: an lcore of its own, then one on the NIC's node, then any but the main one. */
static size_t cost_of(unsigned lcore, size_t queues, int socket)
{
    const bool remote = socket >= 0 && rte_lcore_to_socket_id(lcore) != (unsigned)socket;

    return 4 * queues + (remote ? 2 : 0) + (lcore == rte_get_main_lcore());
}

static unsigned choose_lcore(const size_t queues[RTE_MAX_LCORE], int socket)
{
    unsigned best = rte_get_main_lcore();

    for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++)
        if (rte_lcore_is_enabled(lcore) &&
            cost_of(lcore, queues[lcore], socket) < cost_of(best, queues[best], socket))
            best = lcore;
    return best;
}

static void add_queue(struct dpdk *dpdk, unsigned lcore, struct queue *queue)
{
    struct loop *loop = dpdk->loops;

    while (loop < dpdk->loops + dpdk->loop_count && loop->lcore != lcore)
        loop++;
    if (loop == dpdk->loops + dpdk->loop_count)
        dpdk->loops[dpdk->loop_count++].lcore = lcore;
    loop->queues = memory_resize(loop->queues, loop->queue_count + 1, sizeof(struct queue *));
    loop->queues[loop->queue_count++] = queue;
    queue->socket = (int)rte_lcore_to_socket_id(lcore);
}

/* The queue's own loop is the latest, and takes channel 0. */
static void add_channels(struct dpdk *dpdk, size_t loads[RTE_MAX_LCORE], const struct queue *queue)
{
    dpdk->loops[dpdk->loop_count - 1].feeder = queue;
    for (unsigned channel = 1; channel < dpdk->settings.spread; channel++) {
        const unsigned lcore = choose_lcore(loads, queue->socket);

        loads[lcore]++;
        dpdk->loops[dpdk->loop_count++] =
            (struct loop){.lcore = lcore, .feeder = queue, .channel = channel};
    }
}

static int check_spread(const struct dpdk *dpdk, unsigned queue_count, struct error *err)
{
    const unsigned spread = dpdk->settings.spread;

    if (spread && dpdk_reads_files(dpdk))
        return error_set(err, "--spread is for live ports; a file is read on one lcore");
    if (spread * queue_count > rte_lcore_count())
        return error_set(err,
                         "--spread %u needs %u lcores for %u queue%s, and has %u; list more "
                         "with -l",
                         spread, spread * queue_count, queue_count, queue_count == 1 ? "" : "s",
                         rte_lcore_count());
    return 0;
}

static void find_spare_cpus(struct dpdk *dpdk)
{
    dpdk->spare_cpus = dpdk->allowed_cpus;
    for (unsigned i = 0; i < dpdk->loop_count; i++) {
        const rte_cpuset_t polling = rte_lcore_cpuset(dpdk->loops[i].lcore);

        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &polling))
                CPU_CLR(cpu, &dpdk->spare_cpus);
    }
    if (CPU_COUNT(&dpdk->spare_cpus) == 0)
        dpdk->spare_cpus = dpdk->allowed_cpus;
}

int lcores_assign(struct dpdk *dpdk, struct error *err)
{
    const bool files = dpdk_reads_files(dpdk);
    size_t queues[RTE_MAX_LCORE] = {0};
    unsigned total = 0;

    for (size_t i = 0; i < dpdk->port_count; i++)
        total += dpdk->ports[i].queue_count;
    if (check_spread(dpdk, total, err) < 0)
        return -1;
    dpdk->loops = memory_alloc(rte_lcore_count(), sizeof *dpdk->loops);
    for (struct port *port = dpdk->ports; port < dpdk->ports + dpdk->port_count; port++) {
        const int socket = port->kind == PORT_NIC ? rte_eth_dev_socket_id(port->id) : -1;

        for (unsigned i = 0; i < port->queue_count; i++) {
            const unsigned lcore = files ? rte_get_main_lcore() : choose_lcore(queues, socket);

            queues[lcore]++;
            add_queue(dpdk, lcore, &port->queues[i]);
            if (dpdk->settings.spread)
                add_channels(dpdk, queues, &port->queues[i]);
            if (socket >= 0 && port->queues[i].socket != socket)
                log_warning("%s is on NUMA node %d but lcore %u is not, which is slower; list "
                            "more cores of that node with -l",
                            port->name, socket, lcore);
        }
    }
    if (!files && total > dpdk->loop_count)
        log_warning("%u queues share %u lcore%s; for full speed list one for each with -l", total,
                    dpdk->loop_count, dpdk->loop_count == 1 ? "" : "s");
    find_spare_cpus(dpdk);
    return 0;
}

void lcores_enter(unsigned lcore)
{
    const rte_cpuset_t cpus = rte_lcore_cpuset(lcore);

    sched_setaffinity(0, sizeof cpus, &cpus);
}

void lcores_leave(const struct dpdk *dpdk)
{
    sched_setaffinity(0, sizeof dpdk->spare_cpus, &dpdk->spare_cpus);
}
