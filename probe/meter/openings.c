#include "probe/meter/openings.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "probe/meter/flow_table.h"
#include "probe/meter/pages.h"

enum { WAYS = 8, FLOWS_PER_SET = 2, PREFETCH_ROWS = 32, FRONT_ONE_IN = 8 };

struct evidence {
    uint8_t opening; /* enum flow_opening */
    uint8_t client;
};

struct memo {
    uint32_t fingerprint; /* 0: free */
    uint16_t seen;        /* in which generation; a wrap only misjudges an age */
    struct evidence evidence;
};

/*
 * A connection has one set in a small front part, and one in the rest for when that is full. So a
 * replay of few connections never touches the pages of the rest.
 */
struct openings {
    struct memo (*sets)[WAYS];
    size_t front_count, set_count; /* powers of two; `set_count` more follow the front */
    size_t memo_count;
    uint64_t seed;
    uint16_t generation;
};

static size_t table_size(const struct openings *openings)
{
    return (openings->front_count + openings->set_count) * sizeof *openings->sets;
}

struct openings *openings_new(size_t flow_limit, bool live, struct error *err)
{
    struct openings *openings = memory_alloc(1, sizeof *openings);

    openings->set_count = 64;
    while (openings->set_count * FLOWS_PER_SET < flow_limit)
        openings->set_count *= 2;
    openings->front_count = openings->set_count / FRONT_ONE_IN;
    arc4random_buf(&openings->seed, sizeof openings->seed);
    openings->sets = pages_map(table_size(openings), PAGES_SMALL, err);
    if (!openings->sets) {
        free(openings);
        return NULL;
    }
    /* A live probe fills the table in the end. Taken bit by bit, that looks like a leak. */
    if (live)
        memset(openings->sets, 0, table_size(openings));
    return openings;
}

void openings_free(struct openings *openings)
{
    if (!openings)
        return;
    pages_unmap(openings->sets, table_size(openings));
    free(openings);
}

static uint64_t flow_tuple_hash(const struct flow *flow, uint64_t seed)
{
    const uint64_t rest =
        (uint64_t)flow->proto << 32 | (uint64_t)flow->port[0] << 16 | flow->port[1];
    const uint64_t first = hash_mix(flow->addr[0].words[0] ^ seed, flow->addr[0].words[1] + seed);
    const uint64_t second = hash_mix(flow->addr[1].words[0] ^ seed, flow->addr[1].words[1] + seed);

    return hash_mix(hash_mix(first, rest ^ seed), second);
}

/* The end that spoke first, or -1 if that cannot be told. */
static int first_speaker(const struct flow *flow, const uint8_t marks[2])
{
    const struct flow_side *side = flow->side;

    if (!side[0].volume.packets || !side[1].volume.packets)
        return !side[0].volume.packets;
    if (side[0].first_ms != side[1].first_ms)
        return side[1].first_ms < side[0].first_ms;
    /* Two meters that each saw one direction both claim the first packet. */
    return (marks[0] ^ marks[1]) & MARK_FIRST ? !(marks[0] & MARK_FIRST) : -1;
}

/* What this interval alone says. */
static struct evidence weigh(const struct flow *flow, const uint8_t marks[2])
{
    const bool opened_0 = (marks[0] & GREETING_REQUEST) | (marks[1] & GREETING_ANSWER);
    const bool opened_1 = (marks[1] & GREETING_REQUEST) | (marks[0] & GREETING_ANSWER);

    if (opened_0 != opened_1)
        return (struct evidence){OPENING_HANDSHAKE, opened_1};

    const int first = first_speaker(flow, marks);
    const bool has_handshake = flow->proto == IPPROTO_TCP || flow->proto == IPPROTO_SCTP;

    if (first >= 0 && opened_0)
        return (struct evidence){OPENING_HANDSHAKE, (uint8_t)first};
    if (first >= 0 && !has_handshake && (marks[0] | marks[1]) & MARK_FIRST)
        return (struct evidence){OPENING_DATAGRAM, (uint8_t)first};
    return (struct evidence){OPENING_UNSEEN, 0};
}

static struct memo *find_set(const struct openings *openings, uint64_t hash, bool behind)
{
    return openings->sets[behind ? openings->front_count + (hash & (openings->set_count - 1))
                                 : hash & (openings->front_count - 1)];
}

/* The connection's memo, else a free one, else the stalest. */
static struct memo *find_memo(const struct openings *openings, uint64_t hash, uint32_t fingerprint)
{
    struct memo *stalest = find_set(openings, hash, false);

    for (unsigned part = 0; part < 2; part++) {
        struct memo *set = find_set(openings, hash, part);

        for (struct memo *memo = set; memo < set + WAYS; memo++) {
            if (memo->fingerprint == fingerprint || !memo->fingerprint)
                return memo;
            if ((uint16_t)(openings->generation - memo->seen) >
                (uint16_t)(openings->generation - stalest->seen))
                stalest = memo;
        }
    }
    return stalest;
}

/*
 * Only a handshake overrules a memo. A flow is remembered even without evidence, so that its next
 * interval's first datagram is not taken for the start.
 */
static struct evidence recall(struct openings *openings, uint64_t hash, struct evidence fresh)
{
    const uint32_t fingerprint = (uint32_t)(hash >> 32) | 1;
    struct memo *memo = find_memo(openings, hash, fingerprint);

    openings->memo_count += !memo->fingerprint;
    if (memo->fingerprint == fingerprint && fresh.opening != OPENING_HANDSHAKE)
        fresh = memo->evidence;
    *memo = (struct memo){fingerprint, openings->generation, fresh};
    return fresh;
}

void openings_judge(struct openings *openings, struct flow *flows, const struct flow_marks *marks,
                    size_t count, uint8_t *clients)
{
    const bool fills_front = openings->memo_count + count > openings->front_count * WAYS / 2;

    memory_prefer_huge(openings->sets, fills_front
                                           ? table_size(openings)
                                           : openings->front_count * sizeof *openings->sets);
    openings->generation++;

    for (size_t start = 0; start < count; start += PREFETCH_ROWS) {
        const size_t end = MIN_OF(start + PREFETCH_ROWS, count);
        uint64_t hashes[PREFETCH_ROWS];

        for (size_t i = start; i < end; i++) {
            hashes[i - start] = flow_tuple_hash(&flows[i], openings->seed);
            for (unsigned part = 0; part <= fills_front; part++)
                __builtin_prefetch(find_set(openings, hashes[i - start], part), 1);
        }
        for (size_t i = start; i < end; i++) {
            const struct evidence evidence =
                recall(openings, hashes[i - start], weigh(&flows[i], marks[i].of_end));

            flows[i].opening = evidence.opening;
            clients[i] = evidence.client;
        }
    }
}
