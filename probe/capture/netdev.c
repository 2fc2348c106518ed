#include "probe/capture/netdev.h"

#include <linux/ethtool.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/interface.h"
#include "common/log.h"
#include "common/memory.h"

static int ask(const struct netdev *netdev, unsigned long question, struct ifreq *request)
{
    memcpy(request->ifr_name, netdev->name, sizeof netdev->name);
    return ioctl(netdev->fd, question, request);
}

static int flags_of(const struct netdev *netdev)
{
    struct ifreq request = {0};

    return ask(netdev, SIOCGIFFLAGS, &request) == 0 ? request.ifr_flags : 0;
}

static uint32_t offload_of(const struct netdev *netdev, uint32_t command)
{
    struct ethtool_value value = {.cmd = command};
    struct ifreq request = {.ifr_data = (void *)&value};

    return ask(netdev, SIOCETHTOOL, &request) == 0 ? value.data : 0;
}

/* An interface with an address carries this machine's traffic; a mirror port has none. */
static bool carries_own_traffic(const struct netdev *netdev)
{
    const int flags = flags_of(netdev);

    if (flags & IFF_LOOPBACK) /* it shows each frame twice */
        return false;
    return flags & (IFF_SLAVE | IFF_POINTOPOINT) || interface_has_address(netdev->name);
}

int netdev_small_mtu(const struct netdev *netdev)
{
    enum { JUMBO_MTU = 9000 };
    struct ifreq request = {0};

    if (ask(netdev, SIOCGIFMTU, &request) < 0 || request.ifr_mtu >= JUMBO_MTU ||
        carries_own_traffic(netdev))
        return 0;
    return request.ifr_mtu;
}

/* Where NICs count frames over the MTU. libpcap's ps_ifdrop leaves it out. */
static uint64_t read_length_errors(const struct netdev *netdev)
{
    char path[64], text[32];
    uint64_t count = netdev->length_errors;

    snprintf(path, sizeof path, "/sys/class/net/%s/statistics/rx_length_errors", netdev->name);

    FILE *file = fopen(path, "re");

    if (file && fgets(text, sizeof text, file))
        count = strtoull(text, NULL, 10);
    if (file)
        fclose(file);
    return count;
}

uint64_t netdev_take_oversize(struct netdev *netdev)
{
    const uint64_t before = netdev->length_errors;

    netdev->length_errors = read_length_errors(netdev);
    if (netdev->length_errors <= before) /* a driver may reset it */
        return 0;
    log_warning("%s: the NIC drops frames for their length; raise its MTU", netdev->name);
    return netdev->length_errors - before;
}

/* A filter, because PACKET_IGNORE_OUTGOING has no effect in a fanout group. */
static int attach_filter(const struct netdev *netdev, uint32_t snap_bytes)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)(SKF_AD_OFF + SKF_AD_PKTTYPE)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PACKET_OUTGOING, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, netdev->counts_outgoing ? snap_bytes : 0),
        BPF_STMT(BPF_RET | BPF_K, snap_bytes),
    };
    const struct sock_fprog program = {COUNT_OF(code), code};

    return setsockopt(netdev->fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

static int join(const struct netdev *netdev, unsigned short type)
{
    const struct packet_mreq request = {.mr_ifindex = (int)netdev->index, .mr_type = type};

    return setsockopt(netdev->fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request);
}

int netdev_adopt(struct netdev *netdev, int fd, enum outgoing outgoing, uint32_t snap_bytes,
                 struct error *err)
{
    struct sockaddr_ll address = {0};
    socklen_t size = sizeof address;

    *netdev = (struct netdev){.fd = fd, .up = true};
    if (getsockname(fd, (struct sockaddr *)&address, &size) < 0 ||
        !if_indextoname((unsigned)address.sll_ifindex, netdev->name))
        return error_set(err, "cannot find the interface of a capture socket: %m");
    netdev->index = (unsigned)address.sll_ifindex;
    netdev->length_errors = read_length_errors(netdev);
    netdev->counts_outgoing =
        outgoing == OUTGOING_AUTO ? carries_own_traffic(netdev) : outgoing == OUTGOING_COUNT;

    if (attach_filter(netdev, snap_bytes) < 0 || join(netdev, PACKET_MR_PROMISC) < 0 ||
        join(netdev, PACKET_MR_ALLMULTI) < 0)
        return error_set(err, "%s: cannot make it take every frame: %m", netdev->name);
    return 0;
}

void netdev_announce(const struct netdev *netdev)
{
    const bool gro = offload_of(netdev, ETHTOOL_GGRO);
    const bool lro = offload_of(netdev, ETHTOOL_GFLAGS) & ETH_FLAG_LRO;
    const bool tso = netdev->counts_outgoing &&
                     (offload_of(netdev, ETHTOOL_GTSO) || offload_of(netdev, ETHTOOL_GGSO));
    const int small_mtu = netdev_small_mtu(netdev);

    log_info("%s: counting %s", netdev->name,
             netdev->counts_outgoing
                 ? "frames received and sent"
                 : "received frames, as on a mirror port; --outgoing count adds those sent");
    if (small_mtu)
        log_warning("%s: with an MTU of %d the NIC drops a mirror's longer frames; run: ip link "
                    "set %s mtu 9000",
                    netdev->name, small_mtu, netdev->name);
    if (gro || lro || tso)
        log_warning("%s: offloads merge frames, so frames and header bytes will be too few; run: "
                    "ethtool -K %s%s%s%s",
                    netdev->name, netdev->name, gro ? " gro off" : "", lro ? " lro off" : "",
                    tso ? " tso off gso off" : "");
}

int netdev_watch(struct netdev *netdev, struct error *err)
{
    struct ifreq request = {.ifr_ifindex = (int)netdev->index};

    if (ioctl(netdev->fd, SIOCGIFNAME, &request) < 0)
        return error_set(err, "%s: the interface is gone; start the probe again when it is back",
                         netdev->name);
    memcpy(netdev->name, request.ifr_name, sizeof netdev->name);

    const bool up = flags_of(netdev) & IFF_RUNNING;

    if (up && !netdev->up)
        log_notice("%s: link is up", netdev->name);
    else if (!up && netdev->up)
        log_warning("%s: link is down", netdev->name);
    netdev->up = up;
    return 0;
}
