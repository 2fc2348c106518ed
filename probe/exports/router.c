#include "probe/exports/router.h"

#include <stdlib.h>

#include "common/log.h"
#include "common/memory.h"
#include "common/timestamp.h"

/* Routers repeat their templates every minute or so. Until this ends, no answer shows the loss. */
#define HOLD_NS (2 * NS_PER_MINUTE)

/* A map's item and slots, with room to grow. */
enum { MAP_ITEM_BYTES = 128 };

struct router *router_new(const struct addr *addr, struct export_sink sink)
{
    struct router *router = memory_alloc(1, sizeof *router);

    router->addr = *addr;
    router->sink = sink;
    router->held_end = &router->held;
    return router;
}

static void empty_domain(struct router *router, struct domain *domain)
{
    for (size_t i = 0; i < domain->templates.count; i++)
        free(((struct known_template *)map_item(&domain->templates, i))->layout);
    map_release(&domain->templates);
    map_release(&domain->stated);
    router->bytes -= domain->bytes;
    domain->bytes = 0;
}

void router_free(struct router *router)
{
    if (!router)
        return;
    for (size_t i = 0; i < router->domain_count; i++) {
        empty_domain(router, router->domains[i]);
        free(router->domains[i]);
    }
    while (router->held)
        free(router_take_held(router, &router->held));
    free(router);
}

void router_count_loss(const struct router *router, enum export_loss_kind kind, uint64_t count,
                       int64_t time_ns)
{
    router->sink.lost(router->sink.context, &(struct lost_exports){kind, count, time_ns, time_ns});
}

/* Domains */

static void count_missing(const struct router *router, struct domain *domain, int64_t now_ns)
{
    const bool by_record = domain->format == FORMAT_NETFLOW5 || domain->format == FORMAT_IPFIX;
    struct lost_exports lost = {.kind =
                                    by_record ? EXPORT_MISSED_RECORDS : EXPORT_MISSED_DATAGRAMS};

    if (sequence_take_lost(&domain->sequence, now_ns, &lost))
        router->sink.lost(router->sink.context, &lost);
}

/* Frees the longest silent domain, or if there is only `kept`, empties that. */
static void make_room(struct router *router, struct domain *kept)
{
    struct domain **stalest = NULL;
    char text[ADDR_TEXT_SIZE];

    log_warning("%s has more domains or templates than are kept, so the oldest are forgotten",
                addr_format(&router->addr, text));
    for (struct domain **it = router->domains; it < router->domains + router->domain_count; it++)
        if (*it != kept && (!stalest || (*it)->heard_ns < (*stalest)->heard_ns))
            stalest = it;
    if (stalest) {
        count_missing(router, *stalest, INT64_MAX);
        empty_domain(router, *stalest);
        free(*stalest);
        *stalest = router->domains[--router->domain_count];
    } else if (kept) {
        empty_domain(router, kept);
    }
}

struct domain *router_obtain_domain(struct router *router, enum export_format format, uint32_t id,
                                    int64_t now_ns)
{
    for (size_t i = 0; i < router->domain_count; i++) {
        struct domain *domain = router->domains[i];

        if (domain->id == id && domain->format == format) {
            domain->heard_ns = now_ns;
            return domain;
        }
    }
    if (router->domain_count == ROUTER_DOMAINS_MAX)
        make_room(router, NULL);

    struct domain *domain = memory_alloc(1, sizeof *domain);

    *domain = (struct domain){
        .format = format,
        .id = id,
        .heard_ns = now_ns,
        .templates = MAP_OF(struct known_template, id),
        .stated = MAP_OF(struct stated, key),
    };
    return router->domains[router->domain_count++] = domain;
}

static void spend(struct router *router, struct domain *domain, size_t bytes)
{
    while (router->bytes + bytes > ROUTER_BYTES_MAX)
        make_room(router, domain);
    router->bytes += bytes;
    domain->bytes += bytes;
}

const struct flow_template *domain_find_template(const struct domain *domain, uint16_t id)
{
    const struct known_template *known = map_find(&domain->templates, &(uint64_t){id});

    return known ? known->layout : NULL;
}

bool router_keep_template(struct router *router, struct domain *domain,
                          struct flow_template *layout)
{
    const struct flow_template *old = domain_find_template(domain, layout->id);

    if (old && old->set == layout->set && old->definition_bytes == layout->definition_bytes &&
        !memcmp(old->definition, layout->definition, layout->definition_bytes)) {
        free(layout);
        return false;
    }
    spend(router, domain, template_memory_bytes(layout) + MAP_ITEM_BYTES);

    struct known_template *known = map_obtain(&domain->templates, &(uint64_t){layout->id});

    if (known->layout) {
        router->bytes -= template_memory_bytes(known->layout) + MAP_ITEM_BYTES;
        domain->bytes -= template_memory_bytes(known->layout) + MAP_ITEM_BYTES;
        free(known->layout);
    }
    known->layout = layout;
    return router->has_news = true;
}

double domain_find_stated(const struct domain *domain, enum stated_kind kind, uint64_t id)
{
    const struct stated *stated = map_find(&domain->stated, &(struct stated_key){kind, id});

    return stated ? stated->value : 0;
}

/* A sampler is configured for the whole router, and not every line card need tell of it. */
double router_find_sampler_rate(const struct router *router, const struct domain *domain,
                                uint64_t sampler)
{
    double rate = domain_find_stated(domain, RATE_OF_SAMPLER, sampler);

    if (rate > 0 || !sampler)
        return rate;
    for (size_t i = 0; i < router->domain_count; i++) {
        const double other = domain_find_stated(router->domains[i], RATE_OF_SAMPLER, sampler);

        if (other > 0 && rate > 0 && other != rate)
            return 0;
        rate = MAX_OF(rate, other);
    }
    return rate;
}

void router_keep_stated(struct router *router, struct domain *domain, enum stated_kind kind,
                        uint64_t id, double value)
{
    const struct stated_key key = {kind, id};

    if (!map_find(&domain->stated, &key))
        spend(router, domain, MAP_ITEM_BYTES);

    struct stated *stated = map_obtain(&domain->stated, &key);

    router->has_news |= kind != DROPS_OF_SOURCE && stated->value != value;
    router->has_samplers |= kind == RATE_OF_SAMPLER && value > 1;
    domain->has_port_rates |= kind == RATE_OF_PORT;
    stated->value = value;
}

/* Sets that wait for their templates */

struct held_set *router_take_held(struct router *router, struct held_set **at)
{
    struct held_set *set = *at;

    if (!(*at = set->next))
        router->held_end = at;
    router->held_bytes -= sizeof *set + set->size;
    return set;
}

static void drop_oldest_set(struct router *router)
{
    struct held_set *set = router_take_held(router, &router->held);
    char text[ADDR_TEXT_SIZE];

    log_warning("%s has not sent template %u of domain %u, so its records are lost; have it send "
                "its templates every minute",
                addr_format(&router->addr, text), set->template_id, set->message.domain_id);
    router_count_loss(router, EXPORT_UNKNOWN_SETS, 1, set->message.arrived_ns);
    free(set);
}

void router_hold_set(struct router *router, const struct message *message, uint16_t template_id,
                     const uint8_t *data, size_t size)
{
    struct held_set *set = memory_alloc(1, sizeof *set + size);

    while (router->held && router->held_bytes + sizeof *set + size > ROUTER_HELD_BYTES_MAX)
        drop_oldest_set(router);
    *set = (struct held_set){.message = *message, .template_id = template_id, .size = size};
    memcpy(set->data, data, size);
    *router->held_end = set;
    router->held_end = &set->next;
    router->held_bytes += sizeof *set + size;
}

void router_give_up(struct router *router, int64_t now_ns)
{
    while (router->held && now_ns - router->held->message.arrived_ns >= HOLD_NS)
        drop_oldest_set(router);
    for (size_t i = 0; i < router->domain_count; i++)
        count_missing(router, router->domains[i], now_ns);
}
