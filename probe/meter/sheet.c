/*
 * The hot loop, in stages over a burst so that its cache misses overlap: parse and hash every
 * packet and prefetch its bucket; match tags and prefetch the entries; then update them.
 * Narrow and wide keys go to separate lists, so only the first stage branches on the family.
 */
#include "probe/meter/sheet.h"

#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/parse/plain.h"

#define ALWAYS_INLINE __attribute__((always_inline)) static inline
#define NEVER_INLINE __attribute__((noinline)) static
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/*
 * The first flows get an entry without a look at their sites, and export sorts out the local ones.
 * That makes local packets as cheap as any, and costs WAN flows at most this part of the table.
 */
enum { UNCLASSIFIED_SHARE = 8 };

struct item {
    struct key key;
    uint32_t hash, line;
    uint32_t wire_bytes, framing_bytes;
    uint32_t time_ms;
    uint8_t sender, tcp_flags, greeting;
};

struct stage {
    struct item narrow[BURST_MAX], wide[BURST_MAX];
    struct key_tail tails[BURST_MAX]; /* of `wide` */
};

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
    return estimate(item->wire_bytes, item->wire_bytes - item->framing_bytes, weight);
}

/* Completes an item that has its key. */
ALWAYS_INLINE void stage_item(const struct sheet *sheet, struct item *item,
                              const struct key_tail *tail, const struct packet *packet,
                              uint32_t ip_bytes)
{
    const uint32_t hash = key_hash(&sheet->flows.hasher, &item->key, tail);
    uint64_t offset_ns = (uint64_t)(packet->time_ns - sheet->start_ns);

    __builtin_prefetch(flow_table_bucket(&sheet->flows, hash));
    if (UNLIKELY(offset_ns >= (uint64_t)sheet->interval_ns))
        offset_ns = packet->time_ns < sheet->start_ns ? 0 : (uint64_t)sheet->interval_ns - 1;
    item->hash = hash;
    item->time_ms = (uint32_t)(offset_ns / NS_PER_MS);
    item->wire_bytes = packet->wire_bytes;
    item->framing_bytes = packet->wire_bytes - ip_bytes;
}

ALWAYS_INLINE void stage_plain(const struct sheet *sheet, struct item *item, struct key_tail *tail,
                               const struct packet *packet, const struct plain *plain)
{
    const unsigned sender =
        tail ? key_make_wide(&item->key, tail, plain->addresses, plain->port, plain->proto,
                             plain->vlan)
             : key_make_narrow(&item->key, plain->addresses, plain->addresses + 4, plain->port,
                               plain->proto, plain->vlan);

    stage_item(sheet, item, tail, packet, plain->ip_bytes);
    item->sender = (uint8_t)sender;
    item->tcp_flags = plain->tcp_flags;
    item->greeting = tcp_greeting(plain->tcp_flags);
}

/* Any packet. It is tallied, and the result is false, if it is in no flow. */
NEVER_INLINE bool stage_general(struct sheet *sheet, struct item *item, struct key_tail *tail,
                                uint32_t link_type, const struct packet *packet, uint32_t weight)
{
    struct parsed parsed;

    parse_packet(link_type, packet, &parsed);
    if (parsed.verdict != VERDICT_FLOW) {
        const struct volume volume = estimate(packet->wire_bytes, 0, weight);

        tally_table_add(&sheet->tallies,
                        parsed.verdict == VERDICT_NON_IP ? TALLY_NON_IP : TALLY_MALFORMED,
                        parsed.reason, &volume);
        return false;
    }
    item->sender = (uint8_t)key_make(&item->key, tail, &parsed);
    item->tcp_flags = parsed.tcp_flags;
    item->greeting = parsed.greeting;
    stage_item(sheet, item, key_is_wide(&item->key) ? tail : NULL, packet, parsed.ip_bytes);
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
    if (sheet->site_map) {
        struct flow flow;
        struct flow_path path;
        site_id sites[2];

        key_unpack(&item->key, tail, &flow, &path);
        sites_of_flow(sheet->site_map, &flow, &path, sites);
        if (sites[0] == sites[1])
            kind = TALLY_LOCAL;
        else
            detail = tally_site_pair(sites[item->sender], sites[!item->sender]);
    }
    if (kind != TALLY_LOCAL && table->flow_count < table->flow_limit)
        return true;

    const struct volume volume = item_volume(item, weight);

    tally_table_add(&sheet->tallies, kind, detail, &volume);
    return false;
}

/* After a wrong guess: the flow's line, new if need be, or 0 if the packet went to a tally. */
NEVER_INLINE uint32_t find_or_add(struct sheet *sheet, const struct item *item,
                                  const struct key_tail *tail, uint32_t weight)
{
    uint32_t line = flow_table_find(&sheet->flows, item->hash, &item->key, tail);

    if (line || !admit(sheet, item, tail, weight))
        return line;
    line = flow_table_add(&sheet->flows, item->hash, &item->key, tail);
    if (sheet->totals.sample_max == 1)
        sheet->flows.lines[line].entry.side[item->sender].marks = MARK_FIRST;
    return line;
}

NEVER_INLINE void add_to_spill(struct flow_table *table, uint32_t line, const struct item *item,
                               uint32_t weight)
{
    const struct volume volume = item_volume(item, weight);

    volume_add(flow_table_spill(table, line, item->sender), &volume);
}

ALWAYS_INLINE void update_entry(struct sheet *sheet, const struct item *item,
                                const struct key_tail *tail, uint32_t weight)
{
    struct flow_table *table = &sheet->flows;
    uint32_t line = item->line;

    if (UNLIKELY(!flow_table_holds(table, line, &item->key, tail))) {
        line = find_or_add(sheet, item, tail, weight);
        if (!line)
            return;
    }

    struct entry_side *side = &table->lines[line].entry.side[item->sender];
    const uint32_t framing_bytes = side->framing_bytes + item->framing_bytes;

    if (UNLIKELY(weight > 1 || side->packets == UINT16_MAX ||
                 framing_bytes < item->framing_bytes)) {
        add_to_spill(table, line, item, weight);
    } else {
        side->bytes += item->wire_bytes;
        side->framing_bytes = framing_bytes;
        side->packets++;
    }
    side->first_ms = MIN_OF(side->first_ms, item->time_ms);
    side->last_ms = MAX_OF(side->last_ms, item->time_ms);
    side->tcp_flags |= item->tcp_flags;
    side->marks |= item->greeting;
}

void sheet_count(struct sheet *sheet, uint32_t link_type, const struct packet *packets,
                 uint32_t count, uint32_t weight)
{
    struct stage stage;
    struct item *narrow = stage.narrow, *wide = stage.wide;
    struct key_tail *tail = stage.tails;

    for (const struct packet *packet = packets; packet < packets + count; packet++) {
        struct plain plain;
        const enum plain_kind kind =
            link_type == LINK_TYPE_ETHERNET ? parse_plain(packet, &plain) : PLAIN_DECLINED;

        if (kind == PLAIN_IPV4) {
            stage_plain(sheet, narrow++, NULL, packet, &plain);
        } else if (kind == PLAIN_IPV6) {
            stage_plain(sheet, wide++, tail++, packet, &plain);
        } else if (stage_general(sheet, narrow, tail, link_type, packet, weight)) {
            if (key_is_wide(&narrow->key)) {
                *wide++ = *narrow;
                tail++;
            } else {
                narrow++;
            }
        }
    }

    guess_lines(&sheet->flows, stage.narrow, narrow, false, weight);
    guess_lines(&sheet->flows, stage.wide, wide, true, weight);

    for (const struct item *item = stage.narrow; item < narrow; item++)
        update_entry(sheet, item, NULL, weight);
    tail = stage.tails;
    for (const struct item *item = stage.wide; item < wide; item++)
        update_entry(sheet, item, tail++, weight);
}
