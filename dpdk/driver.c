/*
 * One rule for each driver. Its comment names the function in DPDK's drivers/net/ that it comes
 * from, as of 22.11 and 24.11, and tests/unit/fake_nic.c behaves as those functions do.
 */
#include "dpdk/driver.h"

#include <string.h>

#include "common/memory.h"

#define MLX5_RULE                                                                             \
    .drop_xstats = {"rx_phy_discard_packets", "rx_phy_crc_errors"}, .shares_interface = true, \
    .whole_frames = true, .inner_rss = INNER_RSS_BY_LEVEL

static const struct driver drivers[] = {
    /* ixgbe_dev_stats_get(): imissed is MPC alone; QPRDC goes to q_errors. */
    {"net_ixgbe", .hides_queue_drops = true},
    /* eth_igb_stats_get(): imissed is MPC alone, and RQDPC is never read. */
    {"net_e1000_igb", .hides_queue_drops = true},
    /* eth_igc_stats_get(): RQDPC shows only for queues that were mapped to a counter. */
    {"net_igc", .hides_queue_drops = true},
    /* ixgbevf_dev_stats_get(), eth_igbvf_stats_get(): no imissed. */
    {"net_ixgbe_vf", .hides_drops = true},
    {"net_e1000_igb_vf", .hides_drops = true},

    /* i40e_rx_queue_config() lowers the longest frame to 5 buffers, and says nothing. */
    {"net_i40e", .chain_max = 5},
    /* ice_program_hw_rx_queue() likewise. ice_hash_parse_action() refuses a level, key or queue. */
    {"net_ice", .chain_max = 5, .inner_rss = INNER_RSS_BY_PATTERN},
    /* iavf_init_rxq() and iavf_hash_parse_action() likewise. */
    {"net_iavf", .chain_max = 5, .inner_rss = INNER_RSS_BY_PATTERN},

    /*
     * mlx5_stats_get(): imissed is out_of_buffer alone. Before 22.11.6 only mlx5_dev_set_mtu()
     * sets the MTU. mlx5_rxq_check_vec_support(): no vector path for chained mbufs.
     * mlx5_flow_validate_action_rss(): level 2 needs a tunnel in the pattern.
     */
    {"mlx5_pci", MLX5_RULE},
    {"mlx5_auxiliary", MLX5_RULE},
    /* mlx4_stats_get(): no imissed. Only mlx4_mtu_set() sets the MTU. */
    {"net_mlx4", .hides_drops = true, .shares_interface = true, .whole_frames = true},

    /* bnxt_init_one_rx_ring(): chaining takes a second ring of mbufs, four times as long. */
    {"net_bnxt", .whole_frames = true},

    /* Over memory that others write: they drop on the writer's side, or not at all. */
    {"net_memif", .hides_drops = true},
    {"net_ring", .hides_drops = true},
    {"net_tap", .hides_drops = true},
    {"net_tun", .hides_drops = true},
    {"net_vhost", .hides_drops = true},
    {"net_virtio", .hides_drops = true},
    {"net_virtio_user", .hides_drops = true},

    /* A queue for each file, socket or interface. port_kind.c reads their arguments. */
    {"net_af_packet", .fixed_queues = true},
    {"net_af_xdp", .fixed_queues = true},
    {"net_pcap", .fixed_queues = true},
};

const struct driver *driver_find(const char *name)
{
    static const struct driver ordinary;

    for (size_t i = 0; i < COUNT_OF(drivers); i++)
        if (strcmp(drivers[i].name, name) == 0)
            return &drivers[i];
    return &ordinary;
}

bool driver_is_ice(unsigned vendor_id, unsigned device_id)
{
    enum { INTEL = 0x8086 };
    /* From ice/base/ice_devids.h: E810, E82x and E83x. */
    static const uint16_t ranges[][2] = {
        {0x0dbd, 0x0dbd}, {0x0dcd, 0x0dcd}, {0x1248, 0x124a}, {0x124c, 0x124f}, {0x1261, 0x1263},
        {0x1265, 0x1267}, {0x12d1, 0x12de}, {0x151d, 0x151d}, {0x1591, 0x1593}, {0x1599, 0x159b},
        {0x1888, 0x1888}, {0x188a, 0x189a}, {0x579c, 0x579f},
    };

    for (size_t i = 0; vendor_id == INTEL && i < COUNT_OF(ranges); i++)
        if (device_id >= ranges[i][0] && device_id <= ranges[i][1])
            return true;
    return false;
}
