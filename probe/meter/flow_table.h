/*
 * One meter's flows during one interval. A packet touches two cache lines: a bucket of tags, and
 * its flow's entry. Entries are laid down in order of arrival and never removed, so a small load
 * touches little memory, reading it out is a straight walk, and only the buckets need clearing.
 */
#pragma once

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "probe/meter/key_hash.h"

enum { CACHE_LINE = 64, BUCKET_WAYS = 8 };

/* Beside the bits of enum greeting. */
enum side_mark {
    MARK_FIRST = 1 << 2,   /* it sent the entry's first packet, and none was being skipped */
    MARK_SPILLED = 1 << 3, /* it has a volume in `spills` too */
};

/*
 * What one end sent. Its small fields share a word, so that a packet costs one addition and one OR:
 *
 *     bits 63-56: marks   55-48: TCP flags   47-32: packets   31-0: bytes outside the IP packet
 *
 * When either counter reaches its top bit, the side is emptied into its spill.
 */
struct entry_side {
    uint64_t bytes;
    uint64_t packed;
    uint32_t first_ms, last_ms;
};

enum { PACKED_PACKETS_SHIFT = 32, PACKED_FLAGS_SHIFT = 48, PACKED_MARKS_SHIFT = 56 };

#define PACKED_ONE_PACKET (UINT64_C(1) << PACKED_PACKETS_SHIFT)
#define PACKED_COUNTERS ((UINT64_C(1) << PACKED_FLAGS_SHIFT) - 1)
#define PACKED_TOP_BITS (UINT64_C(1) << 47 | UINT64_C(1) << 31)

static inline uint64_t packed_marks(unsigned marks)
{
    return (uint64_t)marks << PACKED_MARKS_SHIFT;
}

static inline uint8_t entry_side_marks(const struct entry_side *side)
{
    return (uint8_t)(side->packed >> PACKED_MARKS_SHIFT);
}

struct entry {
    struct key key;
    struct entry_side side[2];
};

/* A wide key's tail is in the line after its entry. */
union line {
    struct entry entry;
    struct key_tail tail;
};

struct bucket {
    _Alignas(CACHE_LINE) uint16_t tags[BUCKET_WAYS]; /* 0: free */
    uint32_t lines[BUCKET_WAYS + 1];                 /* the last stays 0, for "no match" */
    uint32_t used;
};

_Static_assert(sizeof(union line) == CACHE_LINE, "an entry is one cache line");
_Static_assert(sizeof(struct bucket) == CACHE_LINE, "a bucket is one cache line");

struct flow_table {
    struct bucket *buckets;
    union line *lines;          /* line 0 stays zero: it matches no key */
    struct volume (*spills)[2]; /* by line and end: sampled packets, and emptied counters */
    uint32_t bucket_mask;
    uint32_t line_count;
    uint32_t flow_count;
    uint32_t flow_limit; /* for any flow */
    uint32_t capacity;   /* with the reserve for large ones */
    bool may_pause;
    struct key_hasher hasher;
};

/*
 * A table starts with few buckets, which stay in cache, and rehashes as it fills. A poll loop
 * cannot pause for long, so its table grows only once, while it is small, and then to full size.
 */
int flow_table_init(struct flow_table *table, uint32_t flow_limit, bool may_pause,
                    struct error *err);
void flow_table_destroy(struct flow_table *table);
void flow_table_clear(struct flow_table *table);

/* Both give a line, or 0: for no such flow, and for no room. `tail` is NULL for a narrow key. */
uint32_t flow_table_find(const struct flow_table *table, uint32_t hash, const struct key *key,
                         const struct key_tail *tail);
uint32_t flow_table_add(struct flow_table *table, uint32_t hash, const struct key *key,
                        const struct key_tail *tail);

/* Moves an end's counters to its spill, which it returns. */
struct volume *flow_table_spill(struct flow_table *table, uint32_t line, unsigned end);

/* All that an end sent. */
struct flow_side flow_table_side(const struct flow_table *table, uint32_t line, unsigned end);

/* Entries are at line 1, and from there at each next line below line_count. */
static inline uint32_t flow_table_next(const struct flow_table *table, uint32_t line)
{
    return line + 1 + key_is_wide(&table->lines[line].entry.key);
}

static inline const struct key_tail *flow_table_tail(const struct flow_table *table, uint32_t line)
{
    return key_is_wide(&table->lines[line].entry.key) ? &table->lines[line + 1].tail : NULL;
}

static inline struct bucket *flow_table_bucket(const struct flow_table *table, uint32_t hash)
{
    return &table->buckets[hash & table->bucket_mask];
}

static inline uint16_t bucket_tag(uint32_t hash)
{
    return (uint16_t)(hash >> 16 | 1);
}

/* Bit i is set if way i has the tag. */
static inline unsigned bucket_match_portable(const struct bucket *bucket, uint16_t tag)
{
    unsigned ways = 0;

    for (unsigned way = 0; way < BUCKET_WAYS; way++)
        ways |= (unsigned)(bucket->tags[way] == tag) << way;
    return ways;
}

static inline unsigned bucket_match(const struct bucket *bucket, uint16_t tag)
{
#ifdef __SSE2__
    const __m128i tags = _mm_load_si128((const __m128i *)bucket->tags);
    const __m128i equal = _mm_cmpeq_epi16(tags, _mm_set1_epi16((short)tag));

    return (unsigned)_mm_movemask_epi8(_mm_packs_epi16(equal, _mm_setzero_si128()));
#else
    return bucket_match_portable(bucket, tag);
#endif
}

/* The line that most likely holds the flow, or 0. It reads no entry, and does not branch. */
static inline uint32_t flow_table_guess(const struct flow_table *table, uint32_t hash)
{
    const struct bucket *bucket = flow_table_bucket(table, hash);

    return bucket->lines[__builtin_ctz(bucket_match(bucket, bucket_tag(hash)) | 1 << BUCKET_WAYS)];
}

static inline bool flow_table_holds(const struct flow_table *table, uint32_t line,
                                    const struct key *key, const struct key_tail *tail)
{
    return key_equal(&table->lines[line].entry.key, key) &&
           (!tail || key_tail_equal(&table->lines[line + 1].tail, tail));
}
