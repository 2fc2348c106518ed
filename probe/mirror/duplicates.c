#include "probe/mirror/duplicates.h"

#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/parse/wire.h"

enum {
    WAYS = 4,
    PAYLOAD_BYTES = 32, /* TCP's header and timestamps; its checksum stands for the rest */
};

struct sighting {
    uint64_t fingerprint;
    uint32_t time_us; /* wraps */
    uint16_t path;
    bool copied;    /* since it was first seen */
    bool copy_owed; /* no exact copy has followed the latest original */
};

/* A set is one cache line, with the latest sighting first. */
enum { SET_BYTES = WAYS * sizeof(struct sighting) };

/* All that is needed of a packet to judge it. */
struct print {
    uint64_t fingerprint;
    const uint8_t *ip_header;
    const uint8_t *tcp_header; /* if it is captured up to its flags; else NULL */
    uint32_t payload_bytes;
    uint16_t path;
};

void duplicates_init(struct duplicates *duplicates, uint32_t capacity)
{
    const size_t size = capacity * sizeof(struct sighting);

    *duplicates = (struct duplicates){
        .sightings = memset(memory_checked(aligned_alloc(SET_BYTES, size)), 0, size),
        .set_mask = capacity / WAYS - 1,
    };
}

void duplicates_limit(struct duplicates *duplicates, uint32_t count)
{
    duplicates->set_mask = count / WAYS - 1;
}

void duplicates_destroy(struct duplicates *duplicates)
{
    free(duplicates->sightings);
}

/* Of PAYLOAD_BYTES at most. Words that overlap spare a loop whose length cannot be predicted. */
ALWAYS_INLINE uint64_t hash_payload(const uint8_t *payload, uint32_t captured_bytes)
{
    if (UNLIKELY(captured_bytes < 8))
        return hash_load_tail(payload, captured_bytes);

    const uint32_t last = MIN_OF(captured_bytes, (uint32_t)PAYLOAD_BYTES) - 8;

    return hash_mix(hash_mix(load64(payload), load64(payload + MIN_OF(last, 8U))),
                    hash_mix(load64(payload + MIN_OF(last, 16U)), load64(payload + last)));
}

ALWAYS_INLINE uint64_t hash_addr(uint64_t hash, const struct addr *addr)
{
    return hash_mix(hash ^ addr->words[0], addr->words[1]);
}

/* Without the TTL, the header's checksum, DSCP and ECN. */
ALWAYS_INLINE uint64_t fingerprint_of(const struct parsed *parsed, bool is_ipv6)
{
    const uint8_t *ip = parsed->ip_header;
    const uint8_t *extensions = ip + (is_ipv6 ? IPV6_BYTES : IPV4_BYTES);
    const uint64_t fields =
        is_ipv6 ? load16(ip + 4) : (uint64_t)load32(ip + 2) << 16 | load16(ip + 6);
    uint64_t hash = hash_mix(fields << 8 | parsed->proto, load64(extensions - 8));

    if (is_ipv6)
        hash = hash_mix(hash_mix(hash ^ load64(ip + 8), load64(ip + 16)), load64(ip + 24));
    if (parsed->tunnel != TUNNEL_NONE)
        hash = hash_addr(hash_addr(hash + parsed->tunnel_id, &parsed->outer[0]), &parsed->outer[1]);
    if (UNLIKELY(parsed->payload != extensions))
        hash = hash_bytes(extensions, (size_t)(parsed->payload - extensions), hash);
    return hash_mix(hash, hash_payload(parsed->payload, parsed->payload_captured_bytes));
}

ALWAYS_INLINE uint16_t path_of(const struct packet *packet, const struct parsed *parsed,
                               bool is_ipv6)
{
    const size_t link_bytes = (size_t)(parsed->ip_header - packet->data);
    /* Further in are a tunnel's headers, which differ between true repeats too. */
    const size_t hashed_bytes =
        parsed->tunnel == TUNNEL_NONE ? link_bytes : MIN_OF(link_bytes, ETHERNET_BYTES - 2);
    const uint32_t ttl = parsed->ip_header[is_ipv6 ? 7 : 8];

    return (uint16_t)hash_bytes(packet->data, hashed_bytes, (ttl << 16 | parsed->vlan) << 8);
}

static struct sighting *set_of(const struct duplicates *duplicates, uint64_t fingerprint)
{
    return &duplicates->sightings[(fingerprint & duplicates->set_mask) * WAYS];
}

ALWAYS_INLINE void take_print(const struct duplicates *duplicates, struct print *print,
                              const struct packet *packet, const struct parsed *parsed,
                              bool is_ipv6)
{
    const bool has_tcp_header = parsed->proto == IPPROTO_TCP && !parsed->later_fragment &&
                                parsed->payload_captured_bytes > TCP_FLAGS_AT;

    *print = (struct print){
        .fingerprint = fingerprint_of(parsed, is_ipv6),
        .ip_header = parsed->ip_header,
        .tcp_header = has_tcp_header ? parsed->payload : NULL,
        .payload_bytes = parsed->payload_bytes,
        .path = path_of(packet, parsed, is_ipv6),
    };
    __builtin_prefetch(set_of(duplicates, print->fingerprint), 1);
}

/* False if the frame has no IP payload to tell it by. */
static bool take_any_print(const struct duplicates *duplicates, struct print *print,
                           const struct packet *packet, const struct parsed *parsed)
{
    if (parsed->verdict != VERDICT_FLOW || !parsed->payload)
        return false;
    take_print(duplicates, print, packet, parsed, parsed->ip_header[0] >> 4 == 6);
    return true;
}

/* Returns the packets that it has done. */
static packet_set take_prints(const struct duplicates *duplicates, struct print *prints,
                              const struct packet *packets, const struct stack_group *group)
{
    const struct stack stack = *group->stack;
    packet_set done = group->packets;

    FOR_EACH_PACKET (i, group->packets) {
        struct parsed parsed;

        if (UNLIKELY(!stack_lengths_fit(&stack, &packets[i]))) {
            done ^= packet_set_of(i);
            continue;
        }
        stack_read(&stack, &packets[i], &parsed);
        take_print(duplicates, &prints[i], &packets[i], &parsed, stack.ip.is_ipv6);
    }
    return done;
}

static bool is_bare_ack(const struct print *print)
{
    const uint8_t *tcp = print->tcp_header;

    return tcp && tcp[TCP_FLAGS_AT] == TCP_FLAG_ACK && print->payload_bytes <= (tcp[12] >> 4) * 4U;
}

/* Whether an IP id or a sequence number makes it differ from the sender's next packet. */
static bool is_numbered(const struct print *print)
{
    if (print->ip_header[0] >> 4 == 4 && load16(print->ip_header + 4))
        return true;
    return print->tcp_header && !is_bare_ack(print) && load32(print->tcp_header + 4);
}

static enum likeness prove(struct sighting *seen)
{
    const bool first = !seen->copied;

    seen->copied = true;
    return first ? LIKENESS_PROOF : LIKENESS_COPY;
}

static enum likeness judge_exact_repeat(struct duplicates *duplicates, struct sighting *seen,
                                        int64_t time_ns, const struct print *print)
{
    if (is_numbered(print)) {
        duplicates->exact_copies_until_ns = time_ns + NS_PER_SECOND;
        return prove(seen);
    }
    if (!is_bare_ack(print))
        return LIKENESS_COPY;
    /* Duplicate ACKs look just like copies. If the mirror makes such, every second one is. */
    if (!seen->copy_owed || time_ns >= duplicates->exact_copies_until_ns)
        return LIKENESS_ORIGINAL;
    seen->copy_owed = false;
    return LIKENESS_COPY;
}

static enum likeness judge_repeat(struct duplicates *duplicates, struct sighting *seen,
                                  const struct print *print, int64_t time_ns, uint32_t now_us)
{
    /* A copy may be stamped before its original. */
    const uint32_t apart_us = MIN_OF(now_us - seen->time_us, seen->time_us - now_us);

    if (print->path != seen->path && apart_us <= REWRITTEN_WINDOW_US)
        return prove(seen);
    if (apart_us <= EXACT_WINDOW_US)
        return judge_exact_repeat(duplicates, seen, time_ns, print);
    return LIKENESS_ORIGINAL;
}

ALWAYS_INLINE enum likeness judge(struct duplicates *duplicates, const struct print *print,
                                  int64_t time_ns)
{
    struct sighting *set = set_of(duplicates, print->fingerprint);
    const uint32_t now_us = (uint32_t)(time_ns / 1000);

#pragma GCC unroll 4
    for (struct sighting *seen = set; seen < set + WAYS; seen++) {
        if (seen->fingerprint != print->fingerprint)
            continue;

        const enum likeness likeness = judge_repeat(duplicates, seen, print, time_ns, now_us);

        if (likeness == LIKENESS_ORIGINAL)
            *seen = (struct sighting){print->fingerprint, now_us, print->path, seen->copied, true};
        return likeness;
    }
    set[3] = set[2];
    set[2] = set[1];
    set[1] = set[0];
    set[0] = (struct sighting){print->fingerprint, now_us, print->path, false, true};
    return LIKENESS_ORIGINAL;
}

enum likeness duplicates_judge(struct duplicates *duplicates, const struct packet *packet,
                               const struct parsed *parsed)
{
    struct print print;

    return take_any_print(duplicates, &print, packet, parsed)
               ? judge(duplicates, &print, packet->time_ns)
               : LIKENESS_ORIGINAL;
}

void duplicates_judge_burst(struct duplicates *duplicates, struct templates *templates,
                            uint32_t link_type, const struct packet *packets, uint32_t count,
                            uint8_t likenesses[BURST_MAX])
{
    struct stack_group groups[TEMPLATES_MAX];
    const unsigned group_count = templates_match(templates, link_type, packets, count, groups);
    struct print prints[BURST_MAX];
    packet_set printed = 0;

    for (unsigned i = 0; i < group_count; i++)
        printed |= take_prints(duplicates, prints, packets, &groups[i]);
    FOR_EACH_PACKET (i, packet_set_all(count) ^ printed) {
        struct parsed parsed;

        parse_packet(templates->parser, link_type, &packets[i], &parsed);
        if (take_any_print(duplicates, &prints[i], &packets[i], &parsed))
            printed |= packet_set_of(i);
    }
    memset(likenesses, LIKENESS_ORIGINAL, BURST_MAX);
    FOR_EACH_PACKET (i, printed)
        likenesses[i] = (uint8_t)judge(duplicates, &prints[i], packets[i].time_ns);
}
