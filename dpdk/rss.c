#include "dpdk/rss.h"

#include <stdio.h>

#include <rte_flow.h>

#include "common/log.h"
#include "common/memory.h"

enum { KEY_BYTES = 40 /* where the driver does not say */, TUNNEL_ITEMS_MAX = 3 };

#define ITEM(name) RTE_FLOW_ITEM_TYPE_##name

/* The headers between the outer and the inner IP header. rte_flow has no item for ERSPAN. */
static const struct tunnel {
    const char *name;
    enum rte_flow_item_type items[TUNNEL_ITEMS_MAX];
} tunnels[] = {
    {"GRE", {ITEM(GRE)}},
    {"Ethernet in GRE", {ITEM(GRE), ITEM(ETH)}},
    {"MPLS in GRE", {ITEM(GRE), ITEM(MPLS)}},
    {"MPLS in UDP", {ITEM(UDP), ITEM(MPLS)}},
    {"VXLAN", {ITEM(UDP), ITEM(VXLAN), ITEM(ETH)}},
    {"Geneve", {ITEM(UDP), ITEM(GENEVE), ITEM(ETH)}},
    {"GTP", {ITEM(UDP), ITEM(GTP)}},    /* mlx5's name for it */
    {"GTP-U", {ITEM(UDP), ITEM(GTPU)}}, /* Intel's */
    {"IP in IP", {ITEM(END)}},
};

static uint64_t hashed_fields(const struct port *port)
{
    const uint64_t wanted = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP | RTE_ETH_RSS_SCTP;

    return port->queue_count > 1 ? port->info.flow_type_rss_offloads & wanted : 0;
}

/*
 * Toeplitz with a key that repeats every 16 bits hashes both directions of a connection alike, so
 * they share one table entry.
 */
static struct rte_eth_rss_conf symmetric_hash(const struct port *port)
{
    static uint8_t key[UINT8_MAX];

    for (size_t i = 0; i < sizeof key; i++)
        key[i] = i % 2 ? 0x5a : 0x6d;
    return (struct rte_eth_rss_conf){
        .rss_key = key,
        .rss_key_len = port->info.hash_key_size ? port->info.hash_key_size : KEY_BYTES,
        .rss_hf = hashed_fields(port),
    };
}

void rss_configure(const struct port *port, struct rte_eth_conf *conf)
{
    struct rte_eth_rss_conf hash = symmetric_hash(port);

    if (!hash.rss_hf)
        return;
    hash.rss_hf |= port->info.flow_type_rss_offloads & RTE_ETH_RSS_LEVEL_INNERMOST;
    conf->rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    conf->rx_adv_conf.rss_conf = hash;
}

/* The pattern ends with the inner IP header, so that other payloads keep the port's own hash. */
static bool add_rule(const struct port *port, const struct tunnel *tunnel, bool outer_ipv6,
                     bool inner_ipv6)
{
    struct rte_flow_item pattern[TUNNEL_ITEMS_MAX + 4] = {
        {.type = ITEM(ETH)},
        {.type = outer_ipv6 ? ITEM(IPV6) : ITEM(IPV4)},
    };
    struct rte_flow_item *next = &pattern[2];

    for (size_t i = 0; i < TUNNEL_ITEMS_MAX && tunnel->items[i] != ITEM(END); i++)
        next++->type = tunnel->items[i];
    next->type = inner_ipv6 ? ITEM(IPV6) : ITEM(IPV4);

    const struct rte_eth_rss_conf hash = symmetric_hash(port);
    uint16_t queues[RTE_MAX_QUEUES_PER_PORT];

    for (uint16_t i = 0; i < port->queue_count; i++)
        queues[i] = i;

    const struct rte_flow_action_rss by_level = {
        .level = 2,
        .types = hash.rss_hf,
        .key = hash.rss_key,
        .key_len = hash.rss_key_len,
        .queue = queues,
        .queue_num = port->queue_count,
    };
    const struct rte_flow_action_rss by_pattern = {
        .func = RTE_ETH_HASH_FUNCTION_SYMMETRIC_TOEPLITZ,
        .types = inner_ipv6 ? RTE_ETH_RSS_IPV6 : RTE_ETH_RSS_IPV4,
    };
    const struct rte_flow_action actions[] = {
        {RTE_FLOW_ACTION_TYPE_RSS,
         port->driver->inner_rss == INNER_RSS_BY_LEVEL ? &by_level : &by_pattern},
        {RTE_FLOW_ACTION_TYPE_END, NULL},
    };
    struct rte_flow_error refusal;

    return rte_flow_create(port->id, &(struct rte_flow_attr){.ingress = 1}, pattern, actions,
                           &refusal) != NULL;
}

/* Which tunnels a NIC knows depends on its model and firmware, so it is asked for each. */
void rss_open_tunnels(const struct port *port)
{
    char names[128] = "";
    size_t length = 0;

    if (port->driver->inner_rss == INNER_RSS_BY_PORT || !hashed_fields(port))
        return;
    for (const struct tunnel *tunnel = tunnels; tunnel < tunnels + COUNT_OF(tunnels); tunnel++) {
        bool accepted = false;

        for (unsigned versions = 0; versions < 4; versions++)
            accepted |= add_rule(port, tunnel, versions & 1, versions & 2);
        if (accepted)
            length += (size_t)snprintf(names + length, sizeof names - length, "%s%s",
                                       length ? ", " : "", tunnel->name);
    }
    log_info("%s: RSS looks into %s", port->name, length ? names : "no tunnel");
}
