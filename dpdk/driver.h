/* Where a DPDK driver differs from what the ethdev API leads one to expect. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { DRIVER_XSTATS_MAX = 2 };

/* How to ask for RSS on a tunnel's inner headers. */
enum inner_rss {
    INNER_RSS_BY_PORT,    /* RTE_ETH_RSS_LEVEL_INNERMOST, if the port offers it */
    INNER_RSS_BY_LEVEL,   /* a flow rule for each tunnel, with level 2, a key and queues */
    INNER_RSS_BY_PATTERN, /* a flow rule whose pattern alone says what to hash */
};

/* All zero is a driver without surprises. */
struct driver {
    const char *name;
    bool fixed_queues; /* its arguments give their number */

    bool hides_drops;
    bool hides_queue_drops; /* those of rx_drop_en; without it they reach imissed */
    const char *drop_xstats[DRIVER_XSTATS_MAX]; /* in neither imissed nor ierrors */

    bool shares_interface; /* with the kernel, whose MTU counts and whose traffic it takes */
    bool whole_frames;     /* chained mbufs cost more than large ones */
    uint8_t chain_max;     /* mbufs of one frame; 0: any number */
    enum inner_rss inner_rss;
};

/* By rte_eth_dev_info's driver_name. Never NULL. */
const struct driver *driver_find(const char *name);

/* Whether net_ice drives this PCI device, and so needs its firmware package. */
bool driver_is_ice(unsigned vendor_id, unsigned device_id);
