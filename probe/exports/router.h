/*
 * What is remembered of one exporting router. Anyone can send a datagram in its name, so it has an
 * allowance of memory, and when that is spent it forgets its longest silent observation domain.
 */
#pragma once

#include "common/map.h"
#include "probe/exports/sequence.h"
#include "probe/exports/template.h"

enum { ROUTER_DOMAINS_MAX = 256, ROUTER_BYTES_MAX = 4 << 20, ROUTER_HELD_BYTES_MAX = 4 << 20 };

/* A flow export's is its version number. */
enum export_format {
    FORMAT_UNKNOWN,
    FORMAT_SFLOW,
    FORMAT_NETFLOW5 = 5,
    FORMAT_NETFLOW9 = 9,
    FORMAT_IPFIX = 10,
};

enum stated_kind {
    RATE_OF_DOMAIN,
    RATE_OF_TEMPLATE,
    RATE_OF_SAMPLER,
    RATE_OF_PORT,
    DROPS_OF_SOURCE
};

/* A number that the router has stated. */
struct stated {
    struct stated_key {
        uint64_t kind; /* enum stated_kind */
        uint64_t id;
    } key;
    double value;
};

struct known_template {
    uint64_t id;
    struct flow_template *layout;
};

/* A line card, an engine or an sFlow sub-agent: whatever numbers its own datagrams. */
struct domain {
    enum export_format format;
    uint32_t id;
    int64_t heard_ns;
    size_t bytes;
    struct sequence sequence;
    struct map templates, stated;

    bool has_port_rates;

    /* What has been taken as unsampled, as nothing has said otherwise yet. */
    uint64_t unrated_packets;
    int64_t unrated_since_ns;

    /* IPFIX: what uptimes count from. */
    uint64_t boot_ms;        /* by the router's clock; 0 if it has not said */
    int64_t guessed_zero_ns; /* else by ours */
    int64_t guessed_at_ns;
};

/* The header of a NetFlow 9 or IPFIX datagram. */
struct message {
    enum export_format format;
    uint32_t domain_id;
    uint32_t uptime_ms; /* NetFlow 9 */
    int64_t exported_ns, arrived_ns;
};

/* A data set that waits for its template. */
struct held_set {
    struct held_set *next;
    struct message message;
    uint16_t template_id;
    size_t size;
    uint8_t data[];
};

struct router {
    struct addr addr;
    struct export_sink sink;
    struct domain *domains[ROUTER_DOMAINS_MAX];
    size_t domain_count;
    size_t bytes;
    bool has_news;     /* a template or rate, since it was last saved */
    bool has_samplers; /* it has told of one that leaves packets out */

    struct held_set *held, **held_end; /* oldest first */
    size_t held_bytes;
};

struct router *router_new(const struct addr *addr, struct export_sink sink);
void router_free(struct router *router);

/* May free another domain. */
struct domain *router_obtain_domain(struct router *router, enum export_format format, uint32_t id,
                                    int64_t now_ns);

/* Takes the template over, and gives whether it is news. Both may empty any domain, or free others.
 */
bool router_keep_template(struct router *router, struct domain *domain,
                          struct flow_template *layout);
void router_keep_stated(struct router *router, struct domain *domain, enum stated_kind kind,
                        uint64_t id, double value);

/* NULL, and 0, if it has not been told. */
const struct flow_template *domain_find_template(const struct domain *domain, uint16_t id);
double domain_find_stated(const struct domain *domain, enum stated_kind kind, uint64_t id);

/* The domain's own, else that on which the router's other domains agree, else 0. */
double router_find_sampler_rate(const struct router *router, const struct domain *domain,
                                uint64_t sampler);

void router_hold_set(struct router *router, const struct message *message, uint16_t template_id,
                     const uint8_t *data, size_t size);

/* Takes `*at` out of the list, for the caller to free. */
struct held_set *router_take_held(struct router *router, struct held_set **at);

/* Counts as lost what has been awaited for too long; at INT64_MAX, everything. */
void router_give_up(struct router *router, int64_t now_ns);

void router_count_loss(const struct router *router, enum export_loss_kind kind, uint64_t count,
                       int64_t time_ns);
