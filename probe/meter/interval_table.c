/*
 * The hot loop, in stages over a burst so that its cache misses overlap: group the packets by their
 * stacks of headers; read and hash each and prefetch its bucket; match tags and prefetch the
 * entries; then update them. Each stage takes packets of one kind together, so that its branches
 * can be predicted, but a flow's packets reach the table in the order in which they came.
 */
#include "probe/meter/interval_table.h"

#include "common/memory.h"
#include "common/timestamp.h"

/*
 * The first flows get an entry without a look at their sites, and the batcher drops the local ones.
 * That makes local packets as cheap as any, and costs WAN flows at most this part of the table.
 */
enum { UNCLASSIFIED_SHARE = 8 };

struct item {
    _Alignas(CACHE_LINE) struct key key;
    uint32_t overhead_bytes; /* outside the IP packet */
    uint32_t hash, line;
    uint32_t wire_bytes;
    uint32_t sender;
    uint8_t tcp_flags, greeting;
};

/* By the packets' places in the burst. */
struct stage {
    struct item items[BURST_MAX];
    struct key_tail tails[BURST_MAX];
    uint32_t times_ms[BURST_MAX];
    uint8_t directions[BURST_MAX];
    packet_set narrow, wide; /* those that have an item */
};

static uint32_t millisecond_of(const struct interval_table *table, int64_t time_ns)
{
    return (uint32_t)(MIN_OF(MAX_OF(time_ns - table->start_ns, 0), table->interval_ns - 1) /
                      NS_PER_MS);
}

static struct volume estimate(uint64_t wire_bytes, uint64_t ip_bytes, uint32_t weight)
{
    const uint64_t bytes = weight * wire_bytes;

    return (struct volume){
        .bytes = bytes,
        .ip_bytes = weight * ip_bytes,
        .packets = weight,
        .variance = (double)bytes * (double)(bytes - wire_bytes),
    };
}

static struct volume item_volume(const struct item *item, uint32_t weight)
{
    return estimate(item->wire_bytes, item->wire_bytes - item->overhead_bytes, weight);
}

/* `tail` is NULL for a narrow key. */
ALWAYS_INLINE void stage_item(const struct flow_table *table, struct item *item, struct key key,
                              const struct key_tail *tail, unsigned sender, uint32_t wire_bytes,
                              const struct parsed *parsed)
{
    const uint32_t hash = key_hash(&table->hasher, &key, tail);

    __builtin_prefetch(flow_table_bucket(table, hash));
    item->key = key;
    item->overhead_bytes = wire_bytes - parsed->ip_bytes;
    item->hash = hash;
    item->wire_bytes = wire_bytes;
    item->sender = sender;
    item->tcp_flags = parsed->tcp_flags;
    item->greeting = parsed->greeting;
}

/* Inlined once for each form of key. */
ALWAYS_INLINE void stage_stack(struct stage *stage, const struct flow_table *table,
                               const struct packet *packets, const struct stack_group *group,
                               bool is_ipv6, bool has_outer, uint8_t proto)
{
    const bool wide = is_ipv6 || has_outer;
    struct stack stack = *group->stack;
    packet_set staged = group->packets;

    stack.ip.is_ipv6 = is_ipv6;
    stack.has_outer = has_outer;
    stack.proto = proto;
    FOR_EACH_PACKET (i, group->packets) {
        const struct packet packet = packets[i];
        struct key_tail *tail = wide ? &stage->tails[i] : NULL;
        struct parsed parsed;
        struct key key;

        /* IPv6 may have mapped addresses, which make a narrow key. */
        if (UNLIKELY(!stack_lengths_fit(&stack, &packet) ||
                     (is_ipv6 && !load64(packet.data + stack.ip.at + 8)))) {
            staged ^= packet_set_of(i);
            continue;
        }
        stack_read(&stack, &packet, &parsed);

        const unsigned sender =
            wide ? key_make_wide(&key, tail, &parsed)
                 : key_make_narrow(&key, be64toh(load64(parsed.ip_header + 12)), &parsed);

        stage_item(table, &stage->items[i], key, tail, sender, packet.wire_bytes, &parsed);
    }
    *(wide ? &stage->wide : &stage->narrow) |= staged;
}

NEVER_INLINE void stage_tcp(struct stage *stage, const struct flow_table *table,
                            const struct packet *packets, const struct stack_group *group)
{
    stage_stack(stage, table, packets, group, false, false, IPPROTO_TCP);
}

NEVER_INLINE void stage_group(struct stage *stage, const struct flow_table *table,
                              const struct packet *packets, const struct stack_group *group)
{
    const struct stack *stack = group->stack;

    const bool is_ipv6 = stack->ip.is_ipv6, has_outer = stack->has_outer;

    if (!is_ipv6 && !has_outer && stack->proto == IPPROTO_TCP)
        stage_tcp(stage, table, packets, group);
    else if (!is_ipv6 && !has_outer)
        stage_stack(stage, table, packets, group, false, false, stack->proto);
    else if (!has_outer)
        stage_stack(stage, table, packets, group, true, false, stack->proto);
    else if (!is_ipv6)
        stage_stack(stage, table, packets, group, false, true, stack->proto);
    else
        stage_stack(stage, table, packets, group, true, true, stack->proto);
}

/* Any packet. It is tallied if it is in no flow. */
NEVER_INLINE void stage_general(struct stage *stage, struct interval_table *table,
                                uint32_t link_type, const struct packet *packets, size_t index,
                                uint32_t weight)
{
    const struct packet *packet = &packets[index];
    struct parsed parsed;

    parse_packet(&table->mirror->parser, link_type, packet, &parsed);
    if (parsed.verdict != VERDICT_FLOW) {
        const struct volume volume = estimate(packet->wire_bytes, 0, weight);

        tally_table_add(&table->tallies,
                        parsed.verdict == VERDICT_NON_IP ? TALLY_NON_IP : TALLY_MALFORMED,
                        stage->directions[index], parsed.reason, &volume);
        return;
    }
    if (parsed.stated_bytes > packet->wire_bytes)
        table->totals.mirror.sliced_frames += weight;

    struct key key;
    struct key_tail *tail = &stage->tails[index];
    const unsigned sender = key_make(&key, tail, &parsed);

    stage_item(&table->flows, &stage->items[index], key, key_is_wide(&key) ? tail : NULL, sender,
               packet->wire_bytes, &parsed);
    *(key_is_wide(&key) ? &stage->wide : &stage->narrow) |= packet_set_of(index);
}

/* On a busy link, all the packets of a burst are nearly always of one millisecond. */
static void stage_times(struct stage *stage, const struct interval_table *table,
                        const struct packet *packets, uint32_t count, struct time_range times)
{
    const uint32_t first_ms = millisecond_of(table, times.first_ns);

    for (uint32_t i = 0; i < BURST_MAX; i++)
        stage->times_ms[i] = first_ms;
    if (millisecond_of(table, times.last_ns) != first_ms)
        for (uint32_t i = 0; i < count; i++)
            stage->times_ms[i] = millisecond_of(table, packets[i].time_ns);
}

ALWAYS_INLINE void guess_lines(const struct flow_table *table, struct item *items, packet_set set,
                               bool wide, uint32_t weight)
{
    FOR_EACH_PACKET (i, set) {
        const uint32_t line = flow_table_guess(table, items[i].hash);

        items[i].line = line;
        __builtin_prefetch(&table->lines[line], 1);
        if (wide)
            __builtin_prefetch(&table->lines[line + 1]);
        if (weight > 1)
            __builtin_prefetch(&table->spills[line], 1);
    }
}

/* Whether a new flow gets an entry. If not, the packet is tallied. */
static bool admit(struct interval_table *table, const struct item *item,
                  const struct key_tail *tail, uint32_t weight)
{
    const struct flow_table *flows = &table->flows;
    enum tally_kind kind = TALLY_OVERFLOW;
    uint32_t detail = TALLY_NO_DETAIL;

    if (flows->flow_count < flows->flow_limit / UNCLASSIFIED_SHARE)
        return true;
    if (table->version->config->site_map) {
        struct flow flow;
        struct flow_path path;
        site_id sites[2];

        key_unpack(&item->key, tail, &flow, &path);
        if (!config_version_place_flow(table->version, &flow, &path, sites))
            kind = TALLY_LOCAL;
        else
            detail = tally_site_pair(sites[item->sender], sites[!item->sender]);
    }
    if (kind != TALLY_LOCAL &&
        (flows->flow_count < flows->flow_limit ||
         reserve_grants(&table->reserve, item->hash, (uint64_t)weight * item->wire_bytes)))
        return true;

    const struct volume volume = item_volume(item, weight);

    tally_table_add(&table->tallies, kind, key_direction(&item->key, item->sender), detail,
                    &volume);
    return false;
}

NEVER_INLINE void add_sample(struct flow_table *table, uint32_t line, const struct item *item,
                             uint32_t weight)
{
    const struct volume volume = item_volume(item, weight);

    volume_add(flow_table_spill(table, line, item->sender), &volume);
}

ALWAYS_INLINE void add_to_entry(struct flow_table *table, uint32_t line, const struct item *item,
                                uint32_t time_ms, uint32_t weight)
{
    struct entry_side *side = &table->lines[line].entry.side[item->sender];
    const uint64_t bits = (uint64_t)(item->greeting << 8 | item->tcp_flags) << PACKED_FLAGS_SHIFT;

    if (UNLIKELY(time_ms < side->first_ms))
        side->first_ms = time_ms;
    if (!UNLIKELY(time_ms < side->last_ms))
        side->last_ms = time_ms;
    if (weight > 1) {
        side->packed |= bits;
        add_sample(table, line, item, weight);
        return;
    }
    side->packed = (side->packed + PACKED_ONE_PACKET + item->overhead_bytes) | bits;
    side->bytes += item->wire_bytes;
    if (UNLIKELY(side->packed & PACKED_TOP_BITS))
        flow_table_spill(table, line, item->sender);
}

/*
 * A flow's packets are sampled until one is picked, and all count from then on. Each packet's
 * chance is fixed before it is drawn, so estimate and variance stay unbiased.
 */
static void add_newcomer(struct interval_table *table, const struct item *item,
                         const struct key_tail *tail, uint32_t time_ms, uint32_t weight)
{
    struct flow_table *flows = &table->flows;

    if (table->newcomers.one_in[FRAME_SHORT] > 1)
        weight *= sampler_weigh(&table->newcomers, item->wire_bytes);
    if (!weight || !admit(table, item, tail, weight))
        return;

    const uint32_t line = flow_table_add(flows, item->hash, &item->key, tail);

    if (table->totals.sample_max == 1 && flows->flow_count <= flows->flow_limit)
        flows->lines[line].entry.side[item->sender].packed = packed_marks(MARK_FIRST);
    add_to_entry(flows, line, item, time_ms, weight);
}

NEVER_INLINE void update_after_wrong_guess(struct interval_table *table, const struct item *item,
                                           const struct key_tail *tail, uint32_t time_ms,
                                           uint32_t weight)
{
    const uint32_t line = flow_table_find(&table->flows, item->hash, &item->key, tail);

    if (line)
        add_to_entry(&table->flows, line, item, time_ms, weight);
    else
        add_newcomer(table, item, tail, time_ms, weight);
}

ALWAYS_INLINE void update_entry(struct interval_table *table, const struct item *item,
                                const struct key_tail *tail, uint32_t time_ms, uint32_t weight)
{
    if (UNLIKELY(!flow_table_holds(&table->flows, item->line, &item->key, tail)))
        update_after_wrong_guess(table, item, tail, time_ms, weight);
    else
        add_to_entry(&table->flows, item->line, item, time_ms, weight);
}

ALWAYS_INLINE void update_table(struct interval_table *table, struct stage *stage, uint32_t weight)
{
    guess_lines(&table->flows, stage->items, stage->narrow, false, weight);
    guess_lines(&table->flows, stage->items, stage->wide, true, weight);
    FOR_EACH_PACKET (i, stage->narrow)
        update_entry(table, &stage->items[i], NULL, stage->times_ms[i], weight);
    FOR_EACH_PACKET (i, stage->wide)
        update_entry(table, &stage->items[i], &stage->tails[i], stage->times_ms[i], weight);
}

void interval_table_count(struct interval_table *table, uint32_t link_type,
                          const struct packet *packets, uint32_t count, struct time_range times,
                          uint32_t weight)
{
    struct stack_group groups[TEMPLATES_MAX];
    const unsigned group_count =
        templates_match(&table->mirror->flow_templates, link_type, packets, count, groups);
    struct stage stage;

    stage.narrow = stage.wide = 0;
    mirror_directions(table->mirror, link_type, packets, count, stage.directions);
    for (unsigned i = 0; i < group_count; i++)
        stage_group(&stage, &table->flows, packets, &groups[i]);
    FOR_EACH_PACKET (i, packet_set_all(count) & ~(stage.narrow | stage.wide))
        stage_general(&stage, table, link_type, packets, i, weight);
    if (table->mirror->config.router_macs.count)
        FOR_EACH_PACKET (i, stage.narrow | stage.wide)
            key_set_direction(&stage.items[i].key, stage.items[i].sender, stage.directions[i]);
    stage_times(&stage, table, packets, count, times);

    /* Exact counting gets a copy of the last stages in which the weight is a constant. */
    if (weight == 1)
        update_table(table, &stage, 1);
    else
        update_table(table, &stage, weight);
}
