/* --interface: kernel interfaces through libpcap. One thread and one meter serve them all. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include <pcap/pcap.h>

#include "common/daemon.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/capture/metering.h"

#define WATCH_PERIOD_NS (50 * NS_PER_MS)

enum {
    SNAP_BYTES = 256, /* the headers of a tunnelled packet */
    RING_BYTES = 64 << 20,
    RING_FRAMES = RING_BYTES / (SNAP_BYTES + 96), /* at least; the kernel adds a header to each */
    BLOCK_WAIT_MS = 20, /* the kernel hands over a block of frames when it is full, or this old */
    BURSTS_PER_DEPTH_READ = 64,
};

struct interface {
    pcap_t *pcap;
    struct netdev netdev;
    uint32_t link_type;
    struct pcap_stat reported;
    unsigned read_frames; /* wraps, as libpcap's counters do */
    unsigned full_bursts, backlog_percent;
};

struct interface_set {
    struct interface *interfaces;
    struct pollfd *fds;
    size_t count;
    struct metering metering;
    struct loop_meter *loop;
    int64_t now_ns;
    struct burst burst;
    uint8_t frames[BURST_MAX][SNAP_BYTES]; /* libpcap's bytes last only for its callback */
};

static int explain_refusal(pcap_t *pcap, const char *name, int status, struct error *err)
{
    if (status == PCAP_ERROR_PERM_DENIED || status == PCAP_ERROR_PROMISC_PERM_DENIED)
        return error_set(err, "%s: not allowed to capture; run as root, or with CAP_NET_RAW", name);
    if (status == PCAP_ERROR_IFACE_NOT_UP)
        return error_set(err, "%s: the interface is down; run: ip link set %s up", name, name);
    return error_set(err, "%s: %s: %s", name, pcap_statustostr(status), pcap_geterr(pcap));
}

static int open_interface(struct interface *interface, const char *name, enum outgoing outgoing,
                          struct error *err)
{
    char cause[PCAP_ERRBUF_SIZE];

    if (!if_nametoindex(name))
        return error_set(err, "there is no interface \"%s\"; \"ip link\" lists them", name);

    pcap_t *pcap = interface->pcap = pcap_create(name, cause);

    if (!pcap)
        return error_set(err, "%s: %s", name, cause);
    pcap_set_snaplen(pcap, SNAP_BYTES);
    pcap_set_promisc(pcap, 1); /* also makes libpcap count the NIC's drops */
    pcap_set_buffer_size(pcap, RING_BYTES);
    pcap_set_timeout(pcap, BLOCK_WAIT_MS);

    const int status = pcap_activate(pcap);

    if (status < 0)
        return explain_refusal(pcap, name, status, err);
    if (pcap_setnonblock(pcap, 1, cause) < 0)
        return error_set(err, "%s: %s", name, cause);

    const int type = pcap_datalink(pcap);

    if (type != DLT_EN10MB && type != DLT_RAW)
        return error_set(err, "%s: the link type is %s; only Ethernet and raw IP are metered live",
                         name, pcap_datalink_val_to_description_or_dlt(type));
    interface->link_type = type == DLT_RAW ? LINK_TYPE_RAW_IP : LINK_TYPE_ETHERNET;
    return netdev_adopt(&interface->netdev, pcap_fileno(pcap), outgoing, SNAP_BYTES, err);
}

static int open_interfaces(struct interface_set *set, const struct command_line *line,
                           struct error *err)
{
    for (size_t i = 0; i < set->count; i++) {
        struct interface *interface = &set->interfaces[i];

        if (open_interface(interface, line->interfaces.items[i], line->outgoing, err) < 0)
            return -1;
        for (size_t earlier = 0; earlier < i; earlier++)
            if (set->interfaces[earlier].netdev.index == interface->netdev.index)
                return error_set(err, "%s is given twice, which would count each frame twice",
                                 interface->netdev.name);
        netdev_announce(&interface->netdev);
        set->fds[i] = (struct pollfd){.fd = interface->netdev.fd, .events = POLLIN};
    }
    return 0;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is libpcap's */
static void take_frame(u_char *context, const struct pcap_pkthdr *header, const u_char *data)
{
    struct interface_set *set = (struct interface_set *)(void *)context;
    const uint32_t slot = set->burst.count++;
    const uint32_t size = MIN_OF(header->caplen, (uint32_t)SNAP_BYTES);

    set->burst.packets[slot] = (struct packet){
        .data = memcpy(set->frames[slot], data, size),
        .time_ns = set->now_ns,
        .captured_bytes = size,
        .wire_bytes = header->len,
    };
}

static void update_backlog(struct interface *interface, unsigned received)
{
    struct pcap_stat stats;

    interface->read_frames += received;
    if (received == 0) {
        interface->backlog_percent = 0;
    } else if (received == BURST_MAX && ++interface->full_bursts % BURSTS_PER_DEPTH_READ == 0 &&
               pcap_stats(interface->pcap, &stats) == 0) {
        const int waiting = (int)(stats.ps_recv - stats.ps_drop - interface->read_frames);

        interface->backlog_percent =
            (unsigned)MIN_OF(MAX_OF(waiting, 0) / (RING_FRAMES / 100), 100);
    }
}

/* One burst from each interface. Returns how many frames that was. */
static int read_pass(struct interface_set *set, struct error *err)
{
    unsigned backlog_percent = 0;
    int frames = 0;

    for (size_t i = 0; i < set->count; i++)
        backlog_percent = MAX_OF(backlog_percent, set->interfaces[i].backlog_percent);
    set->now_ns = time_now();
    loop_meter_tick(set->loop, set->now_ns, backlog_percent);

    for (size_t i = 0; i < set->count; i++) {
        struct interface *interface = &set->interfaces[i];

        set->burst.count = 0;
        set->burst.link_type = interface->link_type;

        const int status = pcap_dispatch(interface->pcap, BURST_MAX, take_frame, (u_char *)set);

        if (set->burst.count)
            loop_meter_count(set->loop, &set->burst);
        if (status < 0 && netdev_watch(&interface->netdev, err) < 0)
            return -1;
        if (status < 0)
            return error_set(err, "%s: %s", interface->netdev.name, pcap_geterr(interface->pcap));
        update_backlog(interface, set->burst.count);
        frames += (int)set->burst.count;
    }
    return frames;
}

static void report_drops(struct interface_set *set)
{
    struct loss loss = {0};

    for (size_t i = 0; i < set->count; i++) {
        struct interface *interface = &set->interfaces[i];
        struct pcap_stat stats;

        loss.nic_frames += netdev_take_oversize(&interface->netdev);
        if (pcap_stats(interface->pcap, &stats) < 0)
            continue;
        loss.kernel_frames += stats.ps_drop - interface->reported.ps_drop;
        /* Read from the interface's counters, which a driver may reset. */
        if ((int)(stats.ps_ifdrop - interface->reported.ps_ifdrop) > 0)
            loss.nic_frames += stats.ps_ifdrop - interface->reported.ps_ifdrop;
        interface->reported = stats;
    }
    metering_watch(&set->metering, &loss);
}

static int read_until_stopped(struct interface_set *set, struct error *err)
{
    int64_t watched_ns = 0;

    while (!daemon_stopping()) {
        const int frames = read_pass(set, err);

        if (frames < 0)
            return -1;
        if (llabs(set->now_ns - watched_ns) >= WATCH_PERIOD_NS) {
            watched_ns = set->now_ns;
            report_drops(set);
            for (size_t i = 0; i < set->count; i++)
                if (netdev_watch(&set->interfaces[i].netdev, err) < 0)
                    return -1;
        }
        if (frames == 0)
            poll(set->fds, set->count, BLOCK_WAIT_MS);
    }
    return 0;
}

static bool frames_wait(const struct interface_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct interface *interface = &set->interfaces[i];

        if ((int)(interface->reported.ps_recv - interface->reported.ps_drop -
                  interface->read_frames) > 0)
            return true;
    }
    return false;
}

/* Reads the frames that were in the rings at the stop. The last are in a block that is not full. */
static int drain(struct interface_set *set, struct error *err)
{
    enum { WAITS_MAX = 25 };

    report_drops(set);
    for (unsigned waits = 0; waits < WAITS_MAX && frames_wait(set);) {
        const int frames = read_pass(set, err);

        if (frames < 0)
            return -1;
        if (frames == 0 && poll(set->fds, set->count, BLOCK_WAIT_MS) >= 0)
            waits++;
    }
    return 0;
}

static void announce(struct interface_set *set)
{
    char *names = memory_strdup(set->interfaces[0].netdev.name);

    for (size_t i = 1; i < set->count; i++) {
        char *longer = memory_printf("%s, %s", names, set->interfaces[i].netdev.name);

        free(names);
        names = longer;
    }
    metering_ready(&set->metering, names);
    free(names);
}

static int run(struct interface_set *set, struct error *err)
{
    if (!(set->loop = metering_open_loop(&set->metering, 0, err)))
        return -1;
    announce(set);

    const int result = read_until_stopped(set, err) < 0 ? -1 : drain(set, err);

    report_drops(set);
    return result;
}

int capture_from_interfaces(struct capture_run *capture, struct error *err)
{
    struct interface_set *set = memory_alloc(1, sizeof *set);
    int result = -1;

    set->count = capture->line->interfaces.count;
    set->interfaces = memory_alloc(set->count, sizeof *set->interfaces);
    set->fds = memory_alloc(set->count, sizeof *set->fds);

    if (open_interfaces(set, capture->line, err) == 0 &&
        metering_start(&set->metering, capture, CLOCK_OF_WALL, 1, err) == 0)
        result = metering_finish(&set->metering, run(set, err), err);

    for (size_t i = 0; i < set->count; i++)
        if (set->interfaces[i].pcap)
            pcap_close(set->interfaces[i].pcap);
    free(set->fds);
    free(set->interfaces);
    free(set);
    return result;
}
