#include "probe/exports/data_set.h"

#include "common/log.h"
#include "common/memory.h"
#include "probe/exports/flow_time.h"

enum { DIRECTION_EGRESS = 1, FORWARDING_DROPPED = 2, PADDING_BYTES_MAX = 7, VLAN_MASK = 0xfff };

/* The longest that routers take to repeat their options. */
#define RATE_REPEATED_NS (30 * NS_PER_MINUTE)

#define BIT(element) (UINT64_C(1) << (element))
#define RATE_ELEMENTS (BIT(ELEMENT_COUNT) - BIT(ELEMENT_SAMPLING_INTERVAL))
#define COUNTER_ELEMENTS (BIT(ELEMENT_TCP_FLAGS) - BIT(ELEMENT_BYTES))
#define SIZE_ELEMENTS \
    (BIT(ELEMENT_BYTES) | BIT(ELEMENT_TOTAL_BYTES) | BIT(ELEMENT_LINK_BYTES) | BIT(ELEMENT_FRAME))
#define REVERSE (ELEMENT_REVERSE_BYTES - ELEMENT_BYTES)

/* Rates */

static double read_probability(struct fields fields)
{
    const uint64_t bits = field_number(fields, ELEMENT_PROBABILITY);
    const uint32_t short_bits = (uint32_t)bits;
    double probability;
    float shortened;

    memcpy(&probability, &bits, sizeof probability);
    memcpy(&shortened, &short_bits, sizeof shortened);
    return fields.places[ELEMENT_PROBABILITY].size == sizeof shortened ? shortened : probability;
}

/* 0 if the record states none. Beside a population, the packet interval means something else. */
static double read_rate(struct fields fields)
{
    const double size = (double)field_number(fields, ELEMENT_SAMPLE_SIZE);
    const double population = (double)field_number(fields, ELEMENT_POPULATION);
    const double taken = (double)field_number(fields, ELEMENT_PACKET_INTERVAL);
    const double probability = read_probability(fields);
    double rate = (double)(field_number(fields, ELEMENT_RANDOM_INTERVAL)
                               ?: field_number(fields, ELEMENT_SAMPLING_INTERVAL));

    if (size > 0 && population > 0)
        rate = population / size;
    else if (rate == 0 && taken > 0 && field_exists(fields, ELEMENT_PACKET_SPACE))
        rate = (taken + (double)field_number(fields, ELEMENT_PACKET_SPACE)) / taken;
    else if (rate == 0 && probability > 0)
        rate = 1 / probability;
    return rate >= 1 && rate <= UINT32_MAX ? rate : 0;
}

/*
 * Nothing in a record need show that it is sampled, and the rate comes only now and then. A rate
 * that comes much later is one that someone has just configured.
 */
static void disown_unrated(const struct router *router, struct domain *domain, int64_t now_ns)
{
    const struct lost_exports lost = {EXPORT_UNSCALED_PACKETS, domain->unrated_packets,
                                      MIN_OF(domain->unrated_since_ns, now_ns), now_ns};

    if (lost.count && now_ns - lost.since_ns <= RATE_REPEATED_NS)
        router->sink.lost(router->sink.context, &lost);
    domain->unrated_packets = 0;
}

static void read_option(struct router *router, struct domain *domain, struct fields fields,
                        int64_t now_ns)
{
    const double rate = read_rate(fields);
    const uint64_t template_id = field_number(fields, ELEMENT_TEMPLATE_ID);
    const uint64_t port = field_number(fields, ELEMENT_INPUT);

    domain->boot_ms = field_number(fields, ELEMENT_BOOT_MS) ?: domain->boot_ms;
    if (rate == 0)
        return;
    if (field_exists(fields, ELEMENT_SAMPLER)) {
        router_keep_stated(router, domain, RATE_OF_SAMPLER, field_number(fields, ELEMENT_SAMPLER),
                           rate);
        return;
    }

    const enum stated_kind kind = template_id ? RATE_OF_TEMPLATE : RATE_OF_DOMAIN;

    if (rate > 1 && domain_find_stated(domain, kind, template_id) == 0)
        disown_unrated(router, domain, now_ns);
    /* A port's rate is the domain's too: some exporters name a port that is in no record. */
    router_keep_stated(router, domain, kind, template_id, rate);
    if (port && !template_id)
        router_keep_stated(router, domain, RATE_OF_PORT, port, rate);
}

/* Flows */

/* What is the same for each record of a set. */
struct flow_set {
    const struct router *router;
    struct domain *domain;
    const struct message *message;
    uint64_t elements;
    double rate; /* its template's, else its domain's */

    /* Of the latest record that named one. */
    uint64_t sampler;
    double sampler_rate;
};

/*
 * A router that does not sample may name sampler 0. One that does may leave the field out, as
 * Cisco's do without `collect flow sampler`, and then any of its samplers may have been at work.
 */
static void find_rate(struct flow_set *set, struct fields fields, struct export_record *record)
{
    record->rate = set->elements & RATE_ELEMENTS ? read_rate(fields) : 0;
    record->sampled = set->router->has_samplers;
    if (record->rate == 0 && field_exists(fields, ELEMENT_SAMPLER)) {
        const uint64_t sampler = field_number(fields, ELEMENT_SAMPLER);

        if (sampler != set->sampler || !sampler)
            set->sampler_rate = router_find_sampler_rate(set->router, set->domain, sampler);
        set->sampler = sampler;
        record->sampled = sampler;
        record->rate = set->sampler_rate;
    }
    if (record->rate == 0 && set->domain->has_port_rates)
        record->rate =
            domain_find_stated(set->domain, RATE_OF_PORT, record->ifindex[record->at_egress]);
    if (record->rate == 0)
        record->rate = set->rate;
}

static void note_unrated(struct domain *domain, const struct export_record *record)
{
    if (!domain->unrated_packets)
        domain->unrated_since_ns = record->arrived_ns;
    domain->unrated_packets += record->packets ?: 1;
}

static bool has_any_ipv4(struct fields fields)
{
    return field_number(fields, ELEMENT_SOURCE_IPV4) ||
           field_number(fields, ELEMENT_DESTINATION_IPV4);
}

/* A template may have both families, of which the unused one is zero. */
static void read_addresses(struct fields fields, struct export_record *record)
{
    const bool has_ipv4 =
        field_exists(fields, ELEMENT_SOURCE_IPV4) && field_exists(fields, ELEMENT_DESTINATION_IPV4);
    const bool has_ipv6 =
        field_exists(fields, ELEMENT_SOURCE_IPV6) && field_exists(fields, ELEMENT_DESTINATION_IPV6);
    struct addr *addr = record->addr;

    record->has_addresses = has_ipv4 || has_ipv6;
    if (has_ipv6 && !(has_ipv4 && has_any_ipv4(fields))) {
        memcpy(&addr[0], field_data(fields, ELEMENT_SOURCE_IPV6), sizeof *addr);
        memcpy(&addr[1], field_data(fields, ELEMENT_DESTINATION_IPV6), sizeof *addr);
    }
    if (has_ipv4 && !(addr[0].words[0] | addr[0].words[1] | addr[1].words[0] | addr[1].words[1])) {
        addr[0] = addr_from_ipv4(field_data(fields, ELEMENT_SOURCE_IPV4));
        addr[1] = addr_from_ipv4(field_data(fields, ELEMENT_DESTINATION_IPV4));
    }
}

static void read_interfaces(struct fields fields, struct export_record *record)
{
    record->ifindex[0] = (uint32_t)(field_number(fields, ELEMENT_INPUT)
                                        ?: field_number(fields, ELEMENT_PHYSICAL_INPUT));
    record->ifindex[1] = (uint32_t)(field_number(fields, ELEMENT_OUTPUT)
                                        ?: field_number(fields, ELEMENT_PHYSICAL_OUTPUT));
    record->at_egress = field_number(fields, ELEMENT_DIRECTION) == DIRECTION_EGRESS;
    if ((uint8_t)field_number(fields, ELEMENT_FORWARDING) >> 6 == FORWARDING_DROPPED)
        record->ifindex[1] = IFINDEX_UNKNOWN;
}

/* Totals only stand in for deltas, which some routers repeat in them. `way` is 0 or REVERSE. */
__attribute__((always_inline)) static inline void read_counters(struct fields fields, unsigned way,
                                                                struct export_record *record)
{
    record->ip_bytes = field_exists(fields, ELEMENT_BYTES + way)
                           ? field_number(fields, ELEMENT_BYTES + way)
                           : field_number(fields, ELEMENT_TOTAL_BYTES + way);
    record->link_bytes = way || record->ip_bytes ? 0 : field_number(fields, ELEMENT_LINK_BYTES);
    record->packets = field_exists(fields, ELEMENT_PACKETS + way)
                          ? field_number(fields, ELEMENT_PACKETS + way)
                          : field_number(fields, ELEMENT_TOTAL_PACKETS + way);
    record->tcp_flags = (uint8_t)field_number(fields, ELEMENT_TCP_FLAGS + way);
}

/* The way back passed the same port, so it was counted there going the other way. */
static void give_reverse(const struct export_sink *sink, struct fields fields,
                         const struct export_record *forward)
{
    struct export_record record = *forward;

    for (int end = 0; end < 2; end++) {
        record.addr[end] = forward->addr[!end];
        record.port[end] = forward->port[!end];
        record.vlan[end] = forward->vlan[!end];
        record.ifindex[end] = forward->ifindex[!end];
    }
    record.at_egress = !forward->at_egress;
    read_counters(fields, REVERSE, &record);
    sink->record(sink->context, &record);
}

static void read_flow(struct flow_set *set, struct fields fields)
{
    static const struct export_record blank;
    const struct export_sink *sink = &set->router->sink;
    struct export_record record = blank;

    flow_time_read(set->domain, set->message, fields, &record);
    read_interfaces(fields, &record);
    find_rate(set, fields, &record);
    read_addresses(fields, &record);
    read_counters(fields, 0, &record);
    record.proto = (uint8_t)field_number(fields, ELEMENT_PROTOCOL);
    record.port[0] = (uint16_t)field_number(fields, ELEMENT_SOURCE_PORT);
    record.port[1] = (uint16_t)field_number(fields, ELEMENT_DESTINATION_PORT);
    record.vlan[0] = field_number(fields, ELEMENT_VLAN) & VLAN_MASK;
    record.vlan[1] = field_number(fields, ELEMENT_POST_VLAN) & VLAN_MASK;
    if (field_exists(fields, ELEMENT_FRAME) && !(record.has_addresses && record.ip_bytes)) {
        record.sampled = true;
        record.link_type = LINK_TYPE_ETHERNET;
        record.frame = (struct packet){field_data(fields, ELEMENT_FRAME), record.arrived_ns,
                                       fields.places[ELEMENT_FRAME].size,
                                       (uint16_t)field_number(fields, ELEMENT_FRAME_BYTES)};
    }
    if (record.rate == 0 && !record.sampled)
        note_unrated(set->domain, &record);
    sink->record(sink->context, &record);
    if (set->elements & COUNTER_ELEMENTS << REVERSE)
        give_reverse(sink, fields, &record);
}

static void warn_if_uncounted(const struct router *router, const struct flow_template *layout)
{
    char text[ADDR_TEXT_SIZE];

    if (!template_is_of_options(layout) && !(layout->elements & SIZE_ELEMENTS))
        log_warning("%s: the records of template %u count no bytes; have it export element 1, 85 "
                    "or 352",
                    addr_format(&router->addr, text), layout->id);
}

/* Options are read from a copy of the template, as keeping what they state may cost the original.
 */
long data_set_read(struct router *router, struct domain *domain, const struct message *message,
                   const struct flow_template *layout, const uint8_t *data, size_t size)
{
    struct flow_set set = {router, domain, message, layout->elements,
                           .rate = domain_find_stated(domain, RATE_OF_TEMPLATE, layout->id)};
    struct flow_template *copy = NULL;
    struct element_place places[ELEMENT_COUNT] = {0};
    long count = 0;

    if (set.rate == 0)
        set.rate = domain_find_stated(domain, RATE_OF_DOMAIN, 0);
    warn_if_uncounted(router, layout);
    if (template_is_of_options(layout))
        layout = copy = memcpy(memory_alloc(1, template_memory_bytes(layout)), layout,
                               template_memory_bytes(layout));

    /* What is too short for a record is padding, which need not be zero. */
    for (size_t taken; size >= layout->least_bytes; data += taken, size -= taken, count++) {
        const struct fields fields = {data, layout->is_fixed ? layout->places : places};

        taken =
            layout->is_fixed ? layout->least_bytes : template_locate(layout, data, size, places);
        if (!taken) {
            count = size > PADDING_BYTES_MAX ? -1 : count;
            break;
        }
        if (copy)
            read_option(router, domain, fields, message->arrived_ns);
        else
            read_flow(&set, fields);
    }
    free(copy);
    return count;
}
