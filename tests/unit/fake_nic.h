/*
 * A NIC as port 0, in place of ethdev's functions. Each model does what its driver's source does,
 * and knows nothing of dpdk/driver.c. The EAL and the mbuf pools are real.
 */
#pragma once

#include <stdbool.h>

#include <rte_ethdev.h>
#include <rte_flow.h>

enum { FAKE_QUEUES = 2 };

/* Where the drops of a full queue show if it has rx_drop_en. Without that, all are in imissed. */
enum fake_counter { IN_IMISSED, IN_Q_ERRORS, NOWHERE };

struct fake_model {
    const char *driver;
    uint32_t buffer_unit; /* it uses a multiple of this of each mbuf */
    uint16_t burst_max;   /* of its vector path; 0: any */
    unsigned chain_max;
    unsigned chaining_rings; /* more rings' worth of mbufs that it holds when it chains */
    enum fake_counter queue_drops;
    bool no_imissed;          /* its statistics have no drops at all */
    bool pauses;              /* by default, when a queue without rx_drop_en is full */
    bool kernel_mtu;          /* only rte_eth_dev_set_mtu changes it */
    bool scalar_when_chained; /* it loses its vector path */
    bool has_phy_counters, has_rss_level;
    bool (*takes_rule)(const char *pattern, const struct rte_flow_action_rss *rss);
};

extern const struct fake_model fake_models[];
extern const size_t fake_model_count;

struct fake_nic {
    const struct fake_model *model;
    unsigned if_index;
    bool refuses_mtu; /* as without CAP_NET_ADMIN */

    struct rte_eth_conf conf;
    uint16_t mtu;
    bool pauses, vector;
    struct fake_queue {
        struct rte_mempool *pool;
        uint32_t ring_frames, longest_bytes, waiting;
        bool drops;
    } queues[FAKE_QUEUES];
    struct rte_eth_stats stats;
    uint64_t phy_discards;
    char rules[2048]; /* each pattern that it took, as "[eth ipv4 gre ipv4]" */
};

extern struct fake_nic fake_nic;

void fake_nic_plug(const char *driver);

/* Frames from the wire, all for queue 0. `bytes` includes the FCS. */
void fake_nic_send(uint32_t frames, uint32_t bytes);
