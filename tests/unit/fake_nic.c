#include "tests/unit/fake_nic.h"

#include <rte_dev.h>

#include "tests/unit/checks.h"

enum { LONGEST_BYTES = 9728, OVERHEAD_BYTES = 26, PHY_DISCARDS_ID = 41 };

struct fake_nic fake_nic;

/* mlx5_flow_validate_action_rss(), and the items of flow_dv_validate() */
static bool mlx5_takes(const char *pattern, const struct rte_flow_action_rss *rss)
{
    return rss->level == 2 && rss->key_len == 40 && rss->queue_num == FAKE_QUEUES &&
           rss->func == RTE_ETH_HASH_FUNCTION_DEFAULT && !strstr(pattern, "gtpu");
}

/* ice_hash_parse_action() and ice_hash_pattern_list */
static bool ice_takes(const char *pattern, const struct rte_flow_action_rss *rss)
{
    const uint64_t allowed = strstr(pattern, "ipv4]") ? RTE_ETH_RSS_IPV4 : RTE_ETH_RSS_IPV6;

    return !rss->level && !rss->key_len && !rss->queue && rss->types == allowed &&
           strstr(pattern, "gtpu ipv");
}

/* iavf_hash_pattern_list has GRE too. */
static bool iavf_takes(const char *pattern, const struct rte_flow_action_rss *rss)
{
    const char *like = strstr(pattern, "gre ipv4]")   ? "gtpu ipv4]"
                       : strstr(pattern, "gre ipv6]") ? "gtpu ipv6]"
                                                      : pattern;

    return ice_takes(like, rss);
}

const struct fake_model fake_models[] = {
    {"net_ixgbe", 1024, .burst_max = 32, .queue_drops = IN_Q_ERRORS},
    {"net_e1000_igb", 1024, .queue_drops = NOWHERE, .pauses = true},
    {"net_igc", 1024, .queue_drops = NOWHERE, .pauses = true},
    {"net_ixgbe_vf", 1024, .burst_max = 32, .no_imissed = true},
    {"net_e1000_igb_vf", 1024, .no_imissed = true},
    {"net_i40e", 128, .chain_max = 5},
    {"net_ice", 128, .chain_max = 5, .takes_rule = ice_takes},
    {"net_iavf", 128, .chain_max = 5, .takes_rule = iavf_takes},
    {"mlx5_pci", 1, .kernel_mtu = true, .scalar_when_chained = true, .has_phy_counters = true,
     .takes_rule = mlx5_takes},
    {"mlx5_auxiliary", 1, .kernel_mtu = true, .scalar_when_chained = true,
     .takes_rule = mlx5_takes},
    {"net_mlx4", 1, .kernel_mtu = true, .no_imissed = true},
    {"net_bnxt", 1, .chaining_rings = 4, .scalar_when_chained = true, .has_rss_level = true},
};
const size_t fake_model_count = COUNT_OF(fake_models);

/* The frames are only counted: no test looks at them. */
static uint16_t receive(void *context, struct rte_mbuf **mbufs, uint16_t wanted)
{
    struct fake_queue *queue = context;
    const uint32_t most = MIN_OF(wanted, fake_nic.model->burst_max ?: wanted);
    const uint16_t count = (uint16_t)MIN_OF(queue->waiting, most);

    assert_int_equal(rte_pktmbuf_alloc_bulk(queue->pool, mbufs, count), 0);
    queue->waiting -= count;
    return count;
}

static uint32_t depth(void *context)
{
    return ((struct fake_queue *)context)->waiting;
}

void fake_nic_plug(const char *driver)
{
    static void *queues[FAKE_QUEUES] = {&fake_nic.queues[0], &fake_nic.queues[1]};
    static void *no_callbacks[FAKE_QUEUES];
    const struct fake_model *model = fake_models;

    while (strcmp(model->driver, driver) != 0)
        assert_true(++model < fake_models + fake_model_count);
    fake_nic = (struct fake_nic){.model = model, .mtu = RTE_ETHER_MTU, .pauses = model->pauses};
    rte_eth_fp_ops[0].rx_pkt_burst = receive;
    rte_eth_fp_ops[0].rx_queue_count = depth;
    rte_eth_fp_ops[0].rxq = (struct rte_ethdev_qdata){queues, no_callbacks};
}

void fake_nic_send(uint32_t frames, uint32_t bytes)
{
    struct fake_queue *queue = &fake_nic.queues[0];
    const enum fake_counter counter = queue->drops ? fake_nic.model->queue_drops : IN_IMISSED;
    const uint32_t taken = MIN_OF(frames, queue->ring_frames - queue->waiting);

    if (bytes > queue->longest_bytes) {
        fake_nic.stats.ierrors += frames;
        return;
    }
    queue->waiting += taken;
    if (!queue->drops && fake_nic.pauses)
        return; /* the switch drops the rest */
    if (counter == IN_IMISSED && !fake_nic.model->no_imissed)
        fake_nic.stats.imissed += frames - taken;
    else if (counter == IN_Q_ERRORS)
        fake_nic.stats.q_errors[0] += frames - taken;
}

/* ethdev's functions. A program's own definitions take the place of a shared library's. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter) */

int rte_eth_dev_get_name_by_port(uint16_t port_id, char *name)
{
    return snprintf(name, RTE_ETH_NAME_MAX_LEN, "fake") < 0;
}

const struct rte_devargs *rte_dev_devargs(const struct rte_device *dev)
{
    return NULL;
}

int rte_eth_dev_info_get(uint16_t port_id, struct rte_eth_dev_info *dev_info)
{
    *dev_info = (struct rte_eth_dev_info){
        .driver_name = fake_nic.model->driver,
        .if_index = fake_nic.if_index,
        .min_rx_bufsize = fake_nic.model->buffer_unit > 1 ? 1024 : 32,
        .max_rx_pktlen = LONGEST_BYTES,
        .max_mtu = LONGEST_BYTES - OVERHEAD_BYTES,
        .max_rx_queues = FAKE_QUEUES,
        .rx_offload_capa = RTE_ETH_RX_OFFLOAD_SCATTER,
        .flow_type_rss_offloads = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP |
                                  (fake_nic.model->has_rss_level ? RTE_ETH_RSS_LEVEL_MASK : 0),
    };
    return 0;
}

int rte_eth_dev_configure(uint16_t port_id, uint16_t nb_rx_queue, uint16_t nb_tx_queue,
                          const struct rte_eth_conf *eth_conf)
{
    fake_nic.conf = *eth_conf;
    if (!fake_nic.model->kernel_mtu)
        fake_nic.mtu = (uint16_t)eth_conf->rxmode.mtu;
    return 0;
}

int rte_eth_dev_get_mtu(uint16_t port_id, uint16_t *mtu)
{
    *mtu = fake_nic.mtu;
    return 0;
}

int rte_eth_dev_set_mtu(uint16_t port_id, uint16_t mtu)
{
    if (fake_nic.refuses_mtu)
        return -EPERM;
    fake_nic.mtu = mtu;
    return 0;
}

int rte_eth_dev_adjust_nb_rx_tx_desc(uint16_t port_id, uint16_t *nb_rx_desc, uint16_t *nb_tx_desc)
{
    return 0;
}

/* Fails as a driver does whose pool cannot fill its rings. */
int rte_eth_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
                           unsigned int socket_id, const struct rte_eth_rxconf *rx_conf,
                           struct rte_mempool *mb_pool)
{
    const struct fake_model *model = fake_nic.model;
    const uint32_t room = rte_pktmbuf_data_room_size(mb_pool) - RTE_PKTMBUF_HEADROOM;
    const uint32_t buffer = room - room % model->buffer_unit;
    const uint32_t frame = (uint32_t)fake_nic.mtu + OVERHEAD_BYTES;
    const bool chains = fake_nic.conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_SCATTER;
    const uint32_t chain_max = chains ? model->chain_max ?: frame : 1;

    fake_nic.vector = !(chains && model->scalar_when_chained);
    fake_nic.queues[rx_queue_id] = (struct fake_queue){
        .pool = mb_pool,
        .ring_frames = nb_rx_desc,
        .longest_bytes = MIN_OF(frame, chain_max * buffer),
        .drops = rx_conf->rx_drop_en,
    };
    return mb_pool->size > nb_rx_desc * (1 + chains * model->chaining_rings) ? 0 : -ENOMEM;
}

int rte_eth_dev_flow_ctrl_get(uint16_t port_id, struct rte_eth_fc_conf *fc_conf)
{
    *fc_conf = (struct rte_eth_fc_conf){.mode = RTE_ETH_FC_FULL, .autoneg = 1};
    return 0;
}

/* eth_igb_flow_ctrl_set() */
int rte_eth_dev_flow_ctrl_set(uint16_t port_id, struct rte_eth_fc_conf *fc_conf)
{
    if (!fc_conf->autoneg)
        return -ENOTSUP;
    fake_nic.pauses = fc_conf->mode != RTE_ETH_FC_NONE;
    return 0;
}

int rte_eth_stats_get(uint16_t port_id, struct rte_eth_stats *stats)
{
    *stats = fake_nic.stats;
    return 0;
}

int rte_eth_xstats_get_id_by_name(uint16_t port_id, const char *xstat_name, uint64_t *id)
{
    if (!fake_nic.model->has_phy_counters || strcmp(xstat_name, "rx_phy_discard_packets") != 0)
        return -EINVAL;
    *id = PHY_DISCARDS_ID;
    return 0;
}

int rte_eth_xstats_get_by_id(uint16_t port_id, const uint64_t *ids, uint64_t *values,
                             unsigned int size)
{
    if (size != 1 || *ids != PHY_DISCARDS_ID)
        return -EINVAL;
    *values = fake_nic.phy_discards;
    return 1;
}

struct rte_flow *rte_flow_create(uint16_t port_id, const struct rte_flow_attr *attr,
                                 const struct rte_flow_item pattern[],
                                 const struct rte_flow_action actions[],
                                 struct rte_flow_error *error)
{
    char text[128] = "", *end = text;

    for (const struct rte_flow_item *item = pattern; item->type != RTE_FLOW_ITEM_TYPE_END; item++) {
        const char *name;

        rte_flow_conv(RTE_FLOW_CONV_OP_ITEM_NAME_PTR, &name, sizeof name,
                      (void *)(uintptr_t)item->type, NULL); /* NOLINT(performance-no-int-to-ptr) */
        for (*end++ = item == pattern ? '[' : ' '; *name; name++)
            *end++ = (char)(*name | ' ');
    }
    *end = ']';
    if (!attr->ingress || !fake_nic.model->takes_rule ||
        !fake_nic.model->takes_rule(text, actions->conf))
        return NULL;
    strncat(fake_nic.rules, text, sizeof fake_nic.rules - strlen(fake_nic.rules) - 1);
    return (struct rte_flow *)&fake_nic;
}

int rte_eth_link_get_nowait(uint16_t port_id, struct rte_eth_link *link)
{
    return -ENOTSUP;
}

#define SUCCEEDS(function)         \
    int function(uint16_t port_id) \
    {                              \
        return 0;                  \
    }

SUCCEEDS(rte_eth_dev_socket_id)
SUCCEEDS(rte_eth_dev_start)
SUCCEEDS(rte_eth_dev_stop)
SUCCEEDS(rte_eth_dev_close)
SUCCEEDS(rte_eth_promiscuous_enable)
SUCCEEDS(rte_eth_promiscuous_disable)
SUCCEEDS(rte_eth_allmulticast_enable)

/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter) */
