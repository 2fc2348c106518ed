#include "probe/meter/flow_table.h"

#include "common/memory.h"
#include "probe/meter/pages.h"
#include "probe/meter/reserve.h"

enum {
    FLOWS_PER_BUCKET = 4, /* on average at the limit: 2% of buckets then run over into the next */
    BUCKETS_MIN = 256,    /* so that the least reserve fits beside any limit */
    GROWTH = 8,
    LIVE_SMALL_FLOWS = 8192, /* few enough to rehash while a receive ring fills */
};

static uint32_t buckets_for(uint32_t flow_count)
{
    uint32_t count = BUCKETS_MIN;

    while (count * FLOWS_PER_BUCKET < flow_count)
        count *= 2;
    return count;
}

static size_t buckets_size(const struct flow_table *table)
{
    return buckets_for(table->flow_limit) * sizeof *table->buckets;
}

/* Every flow may be wide. */
static size_t lines_max(const struct flow_table *table)
{
    return 1 + 2 * (size_t)table->capacity;
}

static void clear_buckets(struct flow_table *table)
{
    memset(table->buckets, 0, (table->bucket_mask + (size_t)1) * sizeof *table->buckets);
}

static void make_room_for(struct flow_table *table, uint64_t flow_count)
{
    if (!table->may_pause)
        flow_count = flow_count <= LIVE_SMALL_FLOWS ? LIVE_SMALL_FLOWS : table->flow_limit;
    table->bucket_mask = buckets_for((uint32_t)MIN_OF(flow_count, table->flow_limit)) - 1;
}

int flow_table_init(struct flow_table *table, uint32_t flow_limit, bool may_pause,
                    struct error *err)
{
    *table = (struct flow_table){
        .line_count = 1,
        .flow_limit = flow_limit,
        .capacity = flow_limit + reserve_size(flow_limit),
        .may_pause = may_pause,
    };
    make_room_for(table, 0);
    key_hasher_init(&table->hasher);
    table->buckets = pages_map(buckets_size(table), PAGES_HUGE, err);
    table->lines = pages_map(lines_max(table) * sizeof *table->lines, PAGES_HUGE, err);
    table->spills = pages_map(lines_max(table) * sizeof *table->spills, PAGES_SMALL, err);
    if (!table->buckets || !table->lines || !table->spills)
        return -1;
    /* Fault them in now, or growing would wait for that. */
    if (!may_pause)
        memset(table->buckets, 0, buckets_size(table));
    return 0;
}

void flow_table_destroy(struct flow_table *table)
{
    pages_unmap(table->buckets, buckets_size(table));
    pages_unmap(table->lines, lines_max(table) * sizeof *table->lines);
    pages_unmap(table->spills, lines_max(table) * sizeof *table->spills);
}

void flow_table_clear(struct flow_table *table)
{
    if (table->flow_count)
        clear_buckets(table);
    /* The next interval is likely to resemble this one. */
    make_room_for(table, table->may_pause ? 2 * (uint64_t)table->flow_count : table->flow_count);
    table->flow_count = 0;
    table->line_count = 1;
}

uint32_t flow_table_find(const struct flow_table *table, uint32_t hash, const struct key *key,
                         const struct key_tail *tail)
{
    for (uint32_t at = hash;; at++) {
        const struct bucket *bucket = flow_table_bucket(table, at);

        for (unsigned ways = bucket_match(bucket, bucket_tag(hash)); ways; ways &= ways - 1) {
            const uint32_t line = bucket->lines[__builtin_ctz(ways)];

            if (flow_table_holds(table, line, key, tail))
                return line;
        }
        if (bucket->used < BUCKET_WAYS)
            return 0;
    }
}

static void link_line(struct flow_table *table, uint32_t hash, uint32_t line)
{
    struct bucket *bucket = flow_table_bucket(table, hash);

    for (uint32_t at = hash; bucket->used == BUCKET_WAYS;)
        bucket = flow_table_bucket(table, ++at);
    bucket->tags[bucket->used] = bucket_tag(hash);
    bucket->lines[bucket->used++] = line;
}

static void grow(struct flow_table *table)
{
    clear_buckets(table);
    make_room_for(table, GROWTH * (uint64_t)table->flow_count);
    for (uint32_t line = 1; line < table->line_count; line = flow_table_next(table, line)) {
        const struct key *key = &table->lines[line].entry.key;

        link_line(table, key_hash(&table->hasher, key, flow_table_tail(table, line)), line);
    }
}

uint32_t flow_table_add(struct flow_table *table, uint32_t hash, const struct key *key,
                        const struct key_tail *tail)
{
    const uint32_t line = table->line_count;

    if (table->flow_count == table->capacity)
        return 0;
    if (table->flow_count == (table->bucket_mask + 1) * FLOWS_PER_BUCKET &&
        table->flow_count < table->flow_limit)
        grow(table);

    table->lines[table->line_count++].entry = (struct entry){
        .key = *key,
        .side = {{.first_ms = UINT32_MAX}, {.first_ms = UINT32_MAX}},
    };
    if (tail)
        table->lines[table->line_count++].tail = *tail;
    table->flow_count++;
    link_line(table, hash, line);
    return line;
}

struct flow_side flow_table_side(const struct flow_table *table, uint32_t line, unsigned end)
{
    const struct entry_side *side = &table->lines[line].entry.side[end];
    struct flow_side whole = {
        .volume.bytes = side->bytes,
        .volume.ip_bytes = side->bytes - (uint32_t)side->packed,
        .volume.packets = (uint16_t)(side->packed >> PACKED_PACKETS_SHIFT),
        .last_ms = side->last_ms,
        .tcp_flags = (uint8_t)(side->packed >> PACKED_FLAGS_SHIFT),
    };

    if (entry_side_marks(side) & MARK_SPILLED)
        volume_add(&whole.volume, &table->spills[line][end]);
    whole.first_ms = whole.volume.packets ? side->first_ms : 0;
    return whole;
}

struct volume *flow_table_spill(struct flow_table *table, uint32_t line, unsigned end)
{
    struct entry_side *side = &table->lines[line].entry.side[end];

    table->spills[line][end] = flow_table_side(table, line, end).volume;
    side->packed = (side->packed & ~PACKED_COUNTERS) | packed_marks(MARK_SPILLED);
    side->bytes = 0;
    return &table->spills[line][end];
}
