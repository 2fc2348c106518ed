/*
 * The hot loop, in stages over a burst so that its cache misses overlap. The packets come grouped
 * by their stacks of headers. Read and hash each and prefetch its bucket (stage.c); match tags and
 * prefetch the entries; then update them. Each stage takes packets of one kind together, so that
 * its branches can be predicted, but a flow's packets reach the table in the order in which they
 * came.
 */
#include "probe/meter/interval_table.h"

#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/meter/stage.h"

/*
 * The first flows get an entry without a look at their sites, and the batcher drops the local ones.
 * That makes local packets as cheap as any, and costs WAN flows at most this part of the table.
 */
enum { UNCLASSIFIED_SHARE = 8 };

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
    stage_parsed(stage, &table->flows, index, packet->wire_bytes, &parsed);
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

ALWAYS_INLINE void guess_lines(const struct flow_table *table, struct stage *stage, packet_set set,
                               bool wide, uint32_t weight)
{
    FOR_EACH_PACKET (i, set) {
        const uint32_t line = flow_table_guess(table, stage->items[i].hash);

        stage->lines[i] = line;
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

ALWAYS_INLINE void update_entries(struct interval_table *table, const struct stage *stage,
                                  packet_set set, bool wide, uint32_t weight)
{
    FOR_EACH_PACKET (i, set) {
        const struct item *item = &stage->items[i];
        const struct key_tail *tail = wide ? &stage->tails[i] : NULL;

        if (UNLIKELY(!flow_table_holds(&table->flows, stage->lines[i], &item->key, tail)))
            update_after_wrong_guess(table, item, tail, stage->times_ms[i], weight);
        else
            add_to_entry(&table->flows, stage->lines[i], item, stage->times_ms[i], weight);
    }
}

ALWAYS_INLINE void update_table(struct interval_table *table, struct stage *stage, uint32_t weight)
{
    guess_lines(&table->flows, stage, stage->narrow, false, weight);
    guess_lines(&table->flows, stage, stage->wide, true, weight);
    update_entries(table, stage, stage->narrow, false, weight);
    update_entries(table, stage, stage->wide, true, weight);
}

/* The usual case gets a copy in which the weight is a constant. */
FOR_AVX2 static void update_table_exactly(struct interval_table *table, struct stage *stage)
{
    update_table(table, stage, 1);
}

void interval_table_count(struct interval_table *table, const struct grouped_burst *burst,
                          packet_set wanted, struct time_range times, uint32_t weight)
{
    struct stage stage;

    stage.narrow = stage.wide = 0;
    mirror_directions(table->mirror, burst, stage.directions);
    stage_groups(&stage, &table->flows, burst, wanted);
    FOR_EACH_PACKET (i, wanted & ~(stage.narrow | stage.wide))
        stage_general(&stage, table, burst->link_type, burst->packets, i, weight);
    if (table->mirror->config.router_macs.count)
        FOR_EACH_PACKET (i, stage.narrow | stage.wide)
            key_set_direction(&stage.items[i].key, stage.items[i].sender, stage.directions[i]);
    stage_times(&stage, table, burst->packets, burst->count, times);

    if (weight == 1 && burst->use_avx2)
        update_table_exactly(table, &stage);
    else
        update_table(table, &stage, weight);
}
