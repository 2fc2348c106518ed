/*
 * What stage.c does for TCP and UDP in IPv4, tunnelled in IPv4 or not, with a packet in each lane
 * of a vector. That file is the reference, and gets any eight packets among which one is odd.
 */
#include "probe/meter/stage.h"

#ifdef __x86_64__
#include "probe/parse/lanes.h"

#define MAPPED_PREFIX 0xffff0000 /* the third word of ::ffff:a.b.c.d */

typedef uint64_t wide_lanes __attribute__((vector_size(sizeof(lanes))));

/* The words of eight items, and the last word of each address in their tails. */
struct eight {
    lanes key[4], rest[4], tail[4];
};

struct sums {
    wide_lanes even, odd;
};

FOR_AVX2 ALWAYS_INLINE void add_pair(struct sums *sums, const lanes pair[2],
                                     const uint32_t secrets[2])
{
    const __m256i a = (__m256i)(pair[0] + secrets[0]), b = (__m256i)(pair[1] + secrets[1]);

    sums->even += (wide_lanes)_mm256_mul_epu32(a, b);
    sums->odd += (wide_lanes)_mm256_mul_epu32(_mm256_srli_epi64(a, 32), _mm256_srli_epi64(b, 32));
}

/* What the first three words of a tail's addresses add to a hash, if all are IPv4. */
static uint64_t hash_prefixes(const struct key_hasher *secrets)
{
    const struct addr zero = {.words = {0, MAPPED_PREFIX}};

    return hash_tail(secrets, &(struct key_tail){{zero, zero}, {zero, zero}}) -
           hash_pair(0, 0, secrets->addr[3]) - hash_pair(0, 0, secrets->outer[3]);
}

/* As key_hash(). */
FOR_AVX2 ALWAYS_INLINE lanes hash_keys(const struct key_hasher *secrets, uint64_t prefixes,
                                       const struct eight *eight, bool wide)
{
    struct sums sums = {(wide_lanes){0} + prefixes, (wide_lanes){0} + prefixes};

    add_pair(&sums, eight->key, secrets->key[0]);
    add_pair(&sums, eight->key + 2, secrets->key[1]);
    if (wide) {
        add_pair(&sums, eight->tail, secrets->addr[3]);
        add_pair(&sums, eight->tail + 2, secrets->outer[3]);
    }
    return (lanes)_mm256_blend_epi32((__m256i)(sums.even ^ sums.even >> 32),
                                     (__m256i)(sums.odd ^ sums.odd << 32), 0xaa);
}

/* As stack_ip_end(). */
FOR_AVX2 ALWAYS_INLINE lanes ip_ends(const struct stack_ip *ip, const uint8_t *const frames[LANES])
{
    return (from_network_order(load_word(frames, ip->at, 0)) & 0xffff) + (uint32_t)ip->at;
}

FOR_AVX2 ALWAYS_INLINE void order_ends(lanes *first, lanes *second, const lanes ends[2],
                                       lanes reversed)
{
    const lanes swap = (ends[0] ^ ends[1]) & reversed;

    *first = ends[0] ^ swap;
    *second = ends[1] ^ swap;
}

/* As key_make_narrow(), for its first word. Returns all ones where end 1 is the sender. */
FOR_AVX2 ALWAYS_INLINE lanes make_narrow(struct eight *eight, const lanes addresses[2])
{
    const lanes ends[] = {from_network_order(addresses[0]), from_network_order(addresses[1])};
    const lanes reversed = (lanes)(ends[0] > ends[1]);

    order_ends(&eight->key[1], &eight->key[0], ends, reversed);
    return reversed;
}

/* Likewise for key_make_wide(). */
FOR_AVX2 ALWAYS_INLINE lanes make_wide(struct eight *eight, const lanes addresses[2],
                                       const struct stack *stack,
                                       const uint8_t *const frames[LANES])
{
    const lanes reversed = (lanes)(addresses[0] > addresses[1]);
    const lanes id = from_network_order(load_word(frames, stack->tunnel_id_at, 0));
    lanes outer[4];

    load_words(outer, frames, stack->outer.at + 12);
    order_ends(&eight->tail[0], &eight->tail[1], addresses, reversed);
    order_ends(&eight->tail[2], &eight->tail[3], outer, reversed);
    eight->key[0] = id >> stack->tunnel_id_shift & stack->tunnel_id_mask;
    eight->key[1] = (lanes){0} + stack->tunnel;
    return reversed;
}

/* All but the hash. False if a packet is odd. */
FOR_AVX2 ALWAYS_INLINE bool read_eight(struct eight *eight, const struct stack *stack, bool wide,
                                       const uint8_t *const frames[LANES], lanes wire_bytes)
{
    const uint64_t kind =
        (uint64_t)stack->proto << KEY_PROTO_SHIFT | KEY_VALID | (wide ? KEY_WIDE : 0);
    lanes words[4], flags = {0}, vlan = (lanes){0} + VLAN_NONE; /* the words: addresses and ports */

    load_words(words, frames, stack->ip.at + 12);
    if (stack->proto == IPPROTO_TCP)
        flags = load_word(frames, stack->payload_at, TCP_FLAGS_AT / 4) >> 8 & 0xff;
    if (stack->vlan_at)
        vlan = from_network_order(load_word(frames, stack->vlan_at, 0)) >> 16 & VLAN_ID_MASK;

    const lanes end = ip_ends(&stack->ip, frames);
    const lanes limit = wide ? ip_ends(&stack->outer, frames) : wire_bytes;
    const lanes reversed =
        wide ? make_wide(eight, words, stack, frames) : make_narrow(eight, words);
    const lanes ports = from_network_order(words[2]);
    const lanes greeting = flags & (TCP_FLAG_SYN | TCP_FLAG_ACK);

    eight->key[2] = (ports & ~reversed) | ((ports << 16 | ports >> 16) & reversed);
    eight->key[3] = vlan | (uint32_t)(kind >> 32);
    eight->rest[1] = wire_bytes;
    eight->rest[2] = wire_bytes - end + (uint32_t)stack->ip.at;
    eight->rest[3] = flags | ((lanes)(greeting == TCP_FLAG_SYN) & GREETING_REQUEST << 8) |
                     ((lanes)(greeting == (TCP_FLAG_SYN | TCP_FLAG_ACK)) & GREETING_ANSWER << 8) |
                     (reversed & 1 << 16);
    return !_mm256_movemask_epi8((__m256i)((end < stack->bytes) | (limit > wire_bytes) |
                                           (limit - end > stack->padding_max) |
                                           (words[0] == words[1])));
}

/* `row` has the four addresses, from its word `first` on. */
FOR_AVX2 ALWAYS_INLINE void store_tail(struct key_tail *tail, lanes row, uint32_t first)
{
    const lanes prefixes = {0, 0, MAPPED_PREFIX, 0, 0, 0, MAPPED_PREFIX, 0};
    const lanes places = (lanes){0, 0, 0, 0, 1, 1, 1, 1} + first;

#pragma GCC unroll 2
    for (uint32_t i = 0; i < 2; i++) {
        const __m256i ends = _mm256_permutevar8x32_epi32((__m256i)row, (__m256i)(places + 2 * i));

        _mm256_storeu_si256((void *)(i ? tail->outer : tail->addr),
                            _mm256_blend_epi32((__m256i)prefixes, ends, 0x88));
    }
}

FOR_AVX2 ALWAYS_INLINE void store_eight(struct stage *stage, const struct flow_table *table,
                                        struct eight *eight, const size_t places[LANES], bool wide)
{
    const lanes buckets = eight->rest[0] & table->bucket_mask;

    transpose(eight->key);
    transpose(eight->rest);
    if (wide)
        transpose(eight->tail);
#pragma GCC unroll 4
    for (unsigned n = 0; n < 4; n++) {
        struct item *low = &stage->items[places[n]], *high = &stage->items[places[n + 4]];

        __builtin_prefetch(&table->buckets[buckets[n]]);
        __builtin_prefetch(&table->buckets[buckets[n + 4]]);
        _mm256_storeu2_m128i((void *)&high->key, (void *)&low->key, (__m256i)eight->key[n]);
        _mm256_storeu2_m128i((void *)&high->hash, (void *)&low->hash, (__m256i)eight->rest[n]);
        if (wide) {
            store_tail(&stage->tails[places[n]], eight->tail[n], 0);
            store_tail(&stage->tails[places[n + 4]], eight->tail[n], 4);
        }
    }
}

FOR_AVX2 ALWAYS_INLINE packet_set stage_by_eight(struct stage *stage,
                                                 const struct flow_table *table,
                                                 const struct packet *packets,
                                                 struct stack_group group, bool wide)
{
    /* It fills the lanes that are left over. */
    const packet_set last = packet_set_of(63 - (unsigned)__builtin_clzll(group.packets));
    const uint64_t prefixes = wide ? hash_prefixes(&table->hasher) : 0;
    const struct stack *stack = group.stack;
    packet_set done = 0;

    for (packet_set left = group.packets; left;) {
        const packet_set before = left;
        const uint8_t *frames[LANES], *descriptions[LANES];
        size_t places[LANES];
        struct eight eight;
        lanes sizes[4];

#pragma GCC unroll 8
        for (unsigned n = 0; n < LANES; n++, left &= left - 1) {
            places[n] = _tzcnt_u64(left | last);
            descriptions[n] = (const uint8_t *)&packets[places[n]];
            frames[n] = packets[places[n]].data;
        }
        /* The time, then the captured bytes and those on the wire. */
        load_words(sizes, descriptions, offsetof(struct packet, time_ns));
        if (_mm256_movemask_epi8((__m256i)(sizes[2] < stack->bytes)) ||
            !read_eight(&eight, stack, wide, frames, sizes[3]))
            continue;
        eight.rest[0] = hash_keys(&table->hasher, prefixes, &eight, wide);
        store_eight(stage, table, &eight, places, wide);
        done |= before ^ left;
    }
    *(wide ? &stage->wide : &stage->narrow) |= done;
    return done;
}

FOR_AVX2 packet_set stage_lanes(struct stage *stage, const struct flow_table *table,
                                const struct packet *packets, struct stack_group group)
{
    if (stack_form(group.stack) == FORM_IPV4)
        return stage_by_eight(stage, table, packets, group, false);
    return stage_by_eight(stage, table, packets, group, true);
}

_Static_assert(offsetof(struct packet, wire_bytes) == offsetof(struct packet, time_ns) + 12 &&
                   offsetof(struct item, sender) == offsetof(struct item, hash) + 14,
               "these are read and written as rows of four words");
#endif
