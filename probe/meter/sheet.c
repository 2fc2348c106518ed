/*
 * The hot loop, in stages over a burst so that its cache misses overlap: parse and hash every
 * packet and prefetch its bucket; match tags and prefetch the entries; then update them.
 * Narrow and wide keys go to separate lists, so only the first stage branches on the family.
 */
#include "probe/meter/sheet.h"

#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/parse/plain.h"

/*
 * The first flows get an entry without a look at their sites, and export sorts out the local ones.
 * That makes local packets as cheap as any, and costs WAN flows at most this part of the table.
 */
enum { UNCLASSIFIED_SHARE = 8 };

struct item {
    struct key key;
    uint64_t counts, bits; /* to add to, and to OR into, entry_side.packed */
    uint32_t hash, line;
    uint32_t wire_bytes;
    uint32_t time_ms;
    uint32_t sender;
};

struct stage {
    struct item narrow[BURST_MAX], wide[BURST_MAX];
    struct key_tail tails[BURST_MAX]; /* of `wide` */
};

/* The millisecond of the packet before, which is nearly always that of the next. */
struct millisecond {
    int64_t start_ns;
    uint32_t number;
};

NEVER_INLINE struct millisecond find_millisecond(const struct sheet *sheet, int64_t time_ns)
{
    const int64_t offset_ns = MIN_OF(MAX_OF(time_ns - sheet->start_ns, 0), sheet->interval_ns - 1);

    return (struct millisecond){time_ns - offset_ns % NS_PER_MS, (uint32_t)(offset_ns / NS_PER_MS)};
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
    return estimate(item->wire_bytes, item->wire_bytes - (uint32_t)item->counts, weight);
}

/* Completes an item that has its key and time. */
ALWAYS_INLINE void stage_item(const struct flow_table *table, struct item *item, uint32_t hash,
                              uint32_t wire_bytes, uint32_t ip_bytes, uint8_t tcp_flags,
                              uint8_t greeting)
{
    __builtin_prefetch(flow_table_bucket(table, hash));
    item->hash = hash;
    item->wire_bytes = wire_bytes;
    item->counts = PACKED_ONE_PACKET | (wire_bytes - ip_bytes);
    item->bits = packed_marks(greeting) | (uint64_t)tcp_flags << PACKED_FLAGS_SHIFT;
}

ALWAYS_INLINE void stage_plain(const struct flow_table *table, bool hardware, struct item *item,
                               struct key_tail *tail, uint32_t wire_bytes,
                               const struct plain *plain, enum direction direction)
{
    item->sender = tail ? key_make_wide(&item->key, tail, plain->addresses, plain->ports,
                                        plain->proto, plain->vlan)
                        : key_make_narrow(&item->key, plain->addresses, plain->addresses + 4,
                                          plain->ports, plain->proto, plain->vlan);
    key_set_direction(&item->key, item->sender, direction);
    stage_item(table, item, key_hash(&table->hasher, hardware, &item->key, tail), wire_bytes,
               plain->ip_bytes, plain->tcp_flags, tcp_greeting(plain->tcp_flags));
}

/* Any packet. It is tallied, and the result is false, if it is in no flow. */
NEVER_INLINE bool stage_general(struct sheet *sheet, struct item *item, struct key_tail *tail,
                                uint32_t link_type, const struct packet *packet, uint32_t weight)
{
    struct parsed parsed;

    const enum direction direction = mirror_direction(sheet->mirror, link_type, packet);

    parse_packet(&sheet->mirror->parser, link_type, packet, &parsed);
    if (parsed.verdict != VERDICT_FLOW) {
        const struct volume volume = estimate(packet->wire_bytes, 0, weight);

        tally_table_add(&sheet->tallies,
                        parsed.verdict == VERDICT_NON_IP ? TALLY_NON_IP : TALLY_MALFORMED,
                        direction, parsed.reason, &volume);
        return false;
    }
    if (parsed.stated_bytes > packet->wire_bytes)
        sheet->totals.mirror.sliced_frames += weight;
    item->sender = key_make(&item->key, tail, &parsed);
    key_set_direction(&item->key, item->sender, direction);

    const struct key_hasher *hasher = &sheet->flows.hasher;
    const uint32_t hash =
        key_hash(hasher, hasher->hardware, &item->key, key_is_wide(&item->key) ? tail : NULL);

    stage_item(&sheet->flows, item, hash, packet->wire_bytes, parsed.ip_bytes, parsed.tcp_flags,
               parsed.greeting);
    return true;
}

ALWAYS_INLINE void guess_lines(const struct flow_table *table, struct item *items,
                               const struct item *end, bool wide, uint32_t weight)
{
    for (struct item *item = items; item < end; item++) {
        const uint32_t line = flow_table_guess(table, item->hash);

        item->line = line;
        __builtin_prefetch(&table->lines[line], 1);
        if (wide)
            __builtin_prefetch(&table->lines[line + 1]);
        if (weight > 1)
            __builtin_prefetch(&table->spills[line], 1);
    }
}

/* Whether a new flow gets an entry. If not, the packet is tallied. */
static bool admit(struct sheet *sheet, const struct item *item, const struct key_tail *tail,
                  uint32_t weight)
{
    const struct flow_table *table = &sheet->flows;
    enum tally_kind kind = TALLY_OVERFLOW;
    uint32_t detail = TALLY_NO_DETAIL;

    if (table->flow_count < table->flow_limit / UNCLASSIFIED_SHARE)
        return true;
    if (sheet->edition->config->site_map) {
        struct flow flow;
        struct flow_path path;
        site_id sites[2];

        key_unpack(&item->key, tail, &flow, &path);
        if (!edition_place_flow(sheet->edition, &flow, &path, sites))
            kind = TALLY_LOCAL;
        else
            detail = tally_site_pair(sites[item->sender], sites[!item->sender]);
    }
    if (kind != TALLY_LOCAL &&
        (table->flow_count < table->flow_limit ||
         reserve_grants(&sheet->reserve, item->hash, (uint64_t)weight * item->wire_bytes)))
        return true;

    const struct volume volume = item_volume(item, weight);

    tally_table_add(&sheet->tallies, kind, key_direction(&item->key, item->sender), detail,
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
                                uint32_t weight)
{
    struct entry_side *side = &table->lines[line].entry.side[item->sender];
    const uint32_t time_ms = item->time_ms;

    side->first_ms = MIN_OF(side->first_ms, time_ms);
    side->last_ms = MAX_OF(side->last_ms, time_ms);
    if (weight > 1) {
        side->packed |= item->bits;
        add_sample(table, line, item, weight);
        return;
    }
    side->packed = (side->packed + item->counts) | item->bits;
    side->bytes += item->wire_bytes;
    if (UNLIKELY(side->packed & PACKED_TOP_BITS))
        flow_table_spill(table, line, item->sender);
}

/*
 * A flow's packets are sampled until one is picked, and all count from then on. Each packet's
 * chance is fixed before it is drawn, so estimate and variance stay unbiased.
 */
static void add_newcomer(struct sheet *sheet, const struct item *item, const struct key_tail *tail,
                         uint32_t weight)
{
    struct flow_table *table = &sheet->flows;

    if (sheet->newcomers.one_in[FRAME_SHORT] > 1)
        weight *= sampler_weigh(&sheet->newcomers, item->wire_bytes);
    if (!weight || !admit(sheet, item, tail, weight))
        return;

    const uint32_t line = flow_table_add(table, item->hash, &item->key, tail);

    if (sheet->totals.sample_max == 1 && table->flow_count <= table->flow_limit)
        table->lines[line].entry.side[item->sender].packed = packed_marks(MARK_FIRST);
    add_to_entry(table, line, item, weight);
}

NEVER_INLINE void update_after_wrong_guess(struct sheet *sheet, const struct item *item,
                                           const struct key_tail *tail, uint32_t weight)
{
    const uint32_t line = flow_table_find(&sheet->flows, item->hash, &item->key, tail);

    if (line)
        add_to_entry(&sheet->flows, line, item, weight);
    else
        add_newcomer(sheet, item, tail, weight);
}

ALWAYS_INLINE void update_entry(struct sheet *sheet, const struct item *item,
                                const struct key_tail *tail, uint32_t weight)
{
    if (UNLIKELY(!flow_table_holds(&sheet->flows, item->line, &item->key, tail)))
        update_after_wrong_guess(sheet, item, tail, weight);
    else
        add_to_entry(&sheet->flows, item->line, item, weight);
}

ALWAYS_INLINE void count_in_stages(struct sheet *sheet, uint32_t link_type,
                                   const struct packet *packets, uint32_t count, uint32_t weight,
                                   bool hardware, bool by_mac)
{
    const struct parser *parser = &sheet->mirror->parser;
    const struct flow_table *table = &sheet->flows;
    struct millisecond now = {sheet->start_ns, 0};
    struct stage stage;
    struct item *narrow = stage.narrow, *wide = stage.wide;
    struct key_tail *tail = stage.tails;

    for (const struct packet *packet = packets; packet < packets + count; packet++) {
        struct plain plain;

        if (UNLIKELY((uint64_t)(packet->time_ns - now.start_ns) >= NS_PER_MS))
            now = find_millisecond(sheet, packet->time_ns);
        narrow->time_ms = now.number;

        const enum plain_kind kind =
            link_type == LINK_TYPE_ETHERNET ? parse_plain(parser, packet, &plain) : PLAIN_DECLINED;
        const enum direction direction =
            by_mac ? mirror_direction(sheet->mirror, link_type, packet) : DIRECTION_NONE;

        if (kind == PLAIN_IPV4) {
            stage_plain(table, hardware, narrow++, NULL, packet->wire_bytes, &plain, direction);
        } else if (kind == PLAIN_IPV6) {
            wide->time_ms = now.number;
            stage_plain(table, hardware, wide++, tail++, packet->wire_bytes, &plain, direction);
        } else if (stage_general(sheet, narrow, tail, link_type, packet, weight)) {
            if (key_is_wide(&narrow->key)) {
                *wide++ = *narrow;
                tail++;
            } else {
                narrow++;
            }
        }
    }

    guess_lines(table, stage.narrow, narrow, false, weight);
    guess_lines(table, stage.wide, wide, true, weight);

    for (const struct item *item = stage.narrow; item < narrow; item++)
        update_entry(sheet, item, NULL, weight);
    tail = stage.tails;
    for (const struct item *item = stage.wide; item < wide; item++)
        update_entry(sheet, item, tail++, weight);
}

void sheet_count(struct sheet *sheet, uint32_t link_type, const struct packet *packets,
                 uint32_t count, uint32_t weight)
{
    const bool hardware = sheet->flows.hasher.hardware;
    const bool by_mac = sheet->mirror->config.router_macs.count;

    /* The usual case gets a copy of the loop in which these are constants. */
    if (link_type == LINK_TYPE_ETHERNET && weight == 1 && hardware && !by_mac)
        count_in_stages(sheet, LINK_TYPE_ETHERNET, packets, count, 1, true, false);
    else
        count_in_stages(sheet, link_type, packets, count, weight, hardware, by_mac);
}
