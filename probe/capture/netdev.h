/* A kernel interface that is read through AF_PACKET sockets: libpcap's, or a DPDK driver's. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* What to do with the frames that this machine sends. On a mirror port they are not the link's. */
enum outgoing { OUTGOING_AUTO, OUTGOING_COUNT, OUTGOING_IGNORE };

struct netdev {
    int fd;
    unsigned index;
    char name[IF_NAMESIZE];
    bool counts_outgoing, up;
    uint64_t length_errors; /* the NIC's count, when it was last read */
};

/*
 * Makes a bound socket take every frame, up to `snap_bytes` of it. The interface is as before once
 * the socket is closed.
 */
int netdev_adopt(struct netdev *netdev, int fd, enum outgoing outgoing, uint32_t snap_bytes,
                 struct error *err);

/* Logs which directions are counted, and warns of an MTU or offloads that change frames. */
void netdev_announce(const struct netdev *netdev);

/* The MTU of a mirror port without room for jumbo frames, else 0. Any socket will do as `fd`. */
int netdev_small_mtu(const struct netdev *netdev);

/* Frames that the NIC has dropped for their length since the last call. */
uint64_t netdev_take_oversize(struct netdev *netdev);

/* Logs a change of the link. Fails if the interface is gone, as its socket then stays silent. */
int netdev_watch(struct netdev *netdev, struct error *err);
