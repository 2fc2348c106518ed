/* Virtual drivers each differ from a NIC in what they cut, hide or fix. That knowledge is here. */
#include <dirent.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_kvargs.h>
#include <rte_malloc.h>

#include "common/interface.h"
#include "common/log.h"
#include "common/memory.h"
#include "dpdk/state.h"

enum {
    DEFAULT_QUEUES_MAX = 16,
    AF_PACKET_FRAME_BYTES = 2048, /* the driver's defaults */
    AF_PACKET_FRAMES = 512,
    AF_PACKET_HEADER_BYTES = 80, /* the most of a ring's frame that the kernel keeps for itself */
    LIBPCAP_RING_FRAMES = 1024,  /* about what its 2 MB hold */
};

static bool has_driver(const struct port *port, const char *name)
{
    return strcmp(port->info.driver_name, name) == 0;
}

static uint32_t number_argument(const struct rte_kvargs *arguments, const char *key,
                                uint32_t fallback)
{
    const char *text = rte_kvargs_get(arguments, key);

    return text ? (uint32_t)strtoul(text, NULL, 10) : fallback;
}

static enum port_kind find_kind(const struct port *port, const struct rte_kvargs *arguments)
{
    if (has_driver(port, "net_af_packet"))
        return PORT_AF_PACKET;
    if (has_driver(port, "net_null"))
        return PORT_NULL;
    if (!has_driver(port, "net_pcap"))
        return PORT_NIC;
    if (!rte_kvargs_count(arguments, "rx_pcap"))
        return PORT_LIBPCAP;
    return number_argument(arguments, "infinite_rx", 0) ? PORT_LOOPED : PORT_FILE;
}

static int choose_queue_count(struct port *port, unsigned wanted, unsigned lcores,
                              struct error *err)
{
    const unsigned most = port->info.max_rx_queues;
    const bool fixed = port->driver->fixed_queues;

    if (most == 0)
        return error_set(err, "it has no receive queue");
    if (fixed && wanted && wanted != most)
        return error_set(err, "its arguments give it %u queues, not %u; leave --queues out", most,
                         wanted);
    if (wanted > most)
        return error_set(err, "it has at most %u receive queues; lower --queues", most);

    if (fixed || wanted)
        port->queue_count = (uint16_t)(fixed ? most : wanted);
    else if (port->info.flow_type_rss_offloads)
        port->queue_count = (uint16_t)MIN_OF(MIN_OF(lcores, most), (unsigned)DEFAULT_QUEUES_MAX);
    else
        port->queue_count = 1;
    return 0;
}

/* The drivers keep their sockets to themselves, but the descriptors are this process's. */
static void find_sockets(struct port *port, unsigned interface)
{
    DIR *folder = opendir("/proc/self/fd");

    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const int fd = (int)strtol(entry->d_name, NULL, 10);
        struct sockaddr_ll address = {0};
        socklen_t size = sizeof address;

        if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
            address.sll_family != AF_PACKET || (unsigned)address.sll_ifindex != interface)
            continue;
        port->sockets = memory_resize(port->sockets, port->socket_count + 1, sizeof fd);
        port->sockets[port->socket_count++] = fd;
    }
    if (folder)
        closedir(folder);
}

static void describe_kernel_ring(struct port *port, const struct rte_kvargs *arguments)
{
    uint32_t cut_bytes = RTE_ETHER_MAX_JUMBO_FRAME_LEN, ring_frames = LIBPCAP_RING_FRAMES;

    if (port->kind == PORT_AF_PACKET) {
        port->whole_bytes = number_argument(arguments, "framesz", AF_PACKET_FRAME_BYTES);
        cut_bytes = port->whole_bytes - MIN_OF(port->whole_bytes, (uint32_t)AF_PACKET_HEADER_BYTES);
        ring_frames = number_argument(arguments, "framecnt", AF_PACKET_FRAMES);
    }
    for (unsigned i = 0; i < port->queue_count; i++) {
        port->queues[i].cut_bytes = cut_bytes;
        port->queues[i].ring_frames = ring_frames;
    }
    for (unsigned i = 0; i < arguments->count; i++) {
        const struct rte_kvargs_pair *pair = &arguments->pairs[i];

        if (pair->value && (!strcmp(pair->key, "iface") || !strncmp(pair->key, "rx_iface", 8)))
            find_sockets(port, if_nametoindex(pair->value));
    }
    if (port->socket_count == 0)
        log_warning("%s: cannot find the driver's sockets, so drops may go uncounted; mount /proc",
                    port->name);
}

/* Each rx_pcap argument is one queue, in order. */
static int survey_files(struct port *port, const struct rte_kvargs *arguments, struct error *err)
{
    struct queue *queue = port->queues;

    for (unsigned i = 0; i < arguments->count && queue < port->queues + port->queue_count; i++) {
        if (strcmp(arguments->pairs[i].key, "rx_pcap") != 0)
            continue;
        if (file_survey_run(arguments->pairs[i].value, &queue->survey, err) < 0)
            return -1;
        if (port->kind == PORT_LOOPED) {
            if (queue->survey.damage)
                return error_set(err, "%s", queue->survey.damage);
            port->whole_bytes = MAX_OF(port->whole_bytes, queue->survey.longest_bytes);
        }
        queue->cut_bytes = queue->survey.cut_bytes;
        queue++;
    }
    return 0;
}

static int make_queues(struct port *port, const struct rte_kvargs *arguments, struct error *err)
{
    port->queues = rte_calloc(NULL, port->queue_count, sizeof *port->queues, RTE_CACHE_LINE_SIZE);
    if (!port->queues)
        return error_set(err, "DPDK is out of memory; raise -m, or reserve more hugepages");
    for (uint16_t i = 0; i < port->queue_count; i++) {
        port->queues[i].port_id = port->id;
        port->queues[i].id = i;
        port->queues[i].cut_bytes = UINT32_MAX;
    }
    if (port_is_kernel_socket(port))
        describe_kernel_ring(port, arguments);
    if (port->kind == PORT_NULL)
        port->whole_bytes = number_argument(arguments, "size", 0);
    if (port->kind == PORT_FILE || port->kind == PORT_LOOPED)
        return survey_files(port, arguments, err);
    return 0;
}

/* Starting such a port takes the frames that the kernel would have had. */
static int refuse_management_port(const struct port *port, struct error *err)
{
    char name[IF_NAMESIZE];

    if (!port->driver->shares_interface || !if_indextoname(port->info.if_index, name) ||
        interface_find_use(name) != INTERFACE_HAS_DEFAULT_ROUTE)
        return 0;
    return error_set(err,
                     "%s (%s) carries the default route, so metering it would cut this machine "
                     "off; name the mirror's port with -a",
                     port->name, name);
}

int port_identify(struct port *port, uint16_t id, unsigned wanted_queues, unsigned lcores,
                  struct error *err)
{
    *port = (struct port){.id = id};
    if (rte_eth_dev_get_name_by_port(id, port->name) < 0 ||
        rte_eth_dev_info_get(id, &port->info) < 0)
        return error_set(err, "DPDK port %u does not answer", id);
    port->driver = driver_find(port->info.driver_name);
    if (refuse_management_port(port, err) < 0)
        return -1;

    const struct rte_devargs *device = rte_dev_devargs(port->info.device);
    struct rte_kvargs *arguments =
        rte_kvargs_parse(device && device->args ? device->args : "", NULL);

    if (!arguments)
        return error_set(err, "%s: cannot read its arguments", port->name);
    port->kind = find_kind(port, arguments);

    int result = choose_queue_count(port, wanted_queues, lcores, err);

    if (result == 0)
        result = make_queues(port, arguments, err);
    rte_kvargs_free(arguments);
    return result < 0 ? error_wrap(err, "%s", port->name) : 0;
}

bool dpdk_reads_files(const struct dpdk *dpdk)
{
    return dpdk->ports[0].kind == PORT_FILE;
}
