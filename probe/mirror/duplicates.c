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
    const size_t size = (capacity + WAYS) * sizeof(struct sighting);

    *duplicates = (struct duplicates){
        .sightings = memset(memory_checked(aligned_alloc(SET_BYTES, size)), 0, size),
        .set_mask = capacity / WAYS - 1,
    };
    duplicates->spare_set = duplicates->sightings + capacity;
}

void duplicates_limit(struct duplicates *duplicates, uint32_t count)
{
    duplicates->set_mask = count / WAYS - 1;
}

void duplicates_destroy(struct duplicates *duplicates)
{
    free(duplicates->sightings);
}

/*
 * A fingerprint is a sum of products, which do not wait for each other. Each `place` in it has
 * constants of its own, so that words cannot change places unseen. They are the same in every run.
 */
ALWAYS_INLINE uint64_t term(unsigned place, uint64_t a, uint64_t b)
{
    return hash_fold(a ^ hash_mix(hash_mix(place, 1), 2), b ^ hash_mix(hash_mix(place, 3), 4));
}

/* Of PAYLOAD_BYTES at most. Words that overlap spare a loop whose length cannot be predicted. */
ALWAYS_INLINE uint64_t hash_payload(const uint8_t *payload, uint32_t captured_bytes)
{
    if (UNLIKELY(captured_bytes < 8))
        return term(0, hash_load_tail(payload, captured_bytes), 0);

    const uint32_t last = MIN_OF(captured_bytes, (uint32_t)PAYLOAD_BYTES) - 8;

    return term(0, load64(payload), load64(payload + MIN_OF(last, 8U))) +
           term(1, load64(payload + MIN_OF(last, 16U)), load64(payload + last));
}

/* Without the TTL, the header's checksum, DSCP and ECN. */
ALWAYS_INLINE uint64_t fingerprint_of(const struct parsed *parsed, bool is_ipv6)
{
    const uint8_t *ip = parsed->ip_header;
    const uint8_t *extensions = ip + (is_ipv6 ? IPV6_BYTES : IPV4_BYTES);
    const struct addr *outer = parsed->outer;
    /* The length, and IPv4's id and fragment offset. */
    const uint64_t fields = is_ipv6 ? load16(ip + 4) : le64toh(load64(ip)) >> 16;
    uint64_t hash = term(2, fields << 8 | parsed->proto, load64(extensions - 8)) +
                    hash_payload(parsed->payload, parsed->payload_captured_bytes);

    if (is_ipv6)
        hash += term(3, load64(ip + 8), load64(ip + 16)) + term(4, load64(ip + 24), 0);
    if (parsed->tunnel != TUNNEL_NONE)
        hash += term(5, outer[0].words[0], outer[1].words[0]) +
                term(6, outer[0].words[1], outer[1].words[1]) + term(7, parsed->tunnel_id, 0);
    if (UNLIKELY(parsed->payload != extensions))
        hash = hash_bytes(extensions, (size_t)(parsed->payload - extensions), hash);
    return hash;
}

ALWAYS_INLINE uint16_t path_of(const struct packet *packet, const struct parsed *parsed,
                               bool is_ipv6)
{
    const size_t link_bytes = (size_t)(parsed->ip_header - packet->data);
    /* Further in are a tunnel's headers, which differ between true repeats too. */
    const size_t hashed_bytes =
        parsed->tunnel == TUNNEL_NONE ? link_bytes : MIN_OF(link_bytes, ETHERNET_BYTES - 2);
    uint64_t hash = (uint32_t)parsed->ip_header[is_ipv6 ? 7 : 8] << 16 | parsed->vlan;

    if (UNLIKELY(hashed_bytes < 8))
        return (uint16_t)hash_bytes(packet->data, hashed_bytes, hash << 8);
    for (size_t at = 0; at + 8 < hashed_bytes; at += 8)
        hash = hash_mix(hash, load64(packet->data + at));
    return (uint16_t)hash_mix(hash, load64(packet->data + hashed_bytes - 8));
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
ALWAYS_INLINE packet_set take_prints(const struct duplicates *duplicates, struct print *prints,
                                     const struct packet *packets, const struct stack_group *group,
                                     enum stack_form form)
{
    const struct stack stack = stack_in_form(group->stack, form);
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

static uint32_t microseconds_of(int64_t time_ns)
{
    return (uint32_t)((uint64_t)time_ns / 1000);
}

/* True if its fingerprint is new. That is often a coin toss, so a known one goes to a spare set. */
ALWAYS_INLINE bool remember(struct duplicates *duplicates, const struct print *print,
                            int64_t time_ns)
{
    struct sighting *set = set_of(duplicates, print->fingerprint);
    bool is_new = true;

#pragma GCC unroll 4
    for (unsigned way = 0; way < WAYS; way++)
        is_new &= set[way].fingerprint != print->fingerprint;

    struct sighting *const choices[] = {duplicates->spare_set, set};

    set = choices[is_new];
    set[3] = set[2];
    set[2] = set[1];
    set[1] = set[0];
    set[0] =
        (struct sighting){print->fingerprint, microseconds_of(time_ns), print->path, false, true};
    return is_new;
}

/* For a packet that was not new. Later ones of its burst may have pushed its sighting out since. */
static enum likeness judge_known(struct duplicates *duplicates, const struct print *print,
                                 int64_t time_ns)
{
    struct sighting *set = set_of(duplicates, print->fingerprint);
    const uint32_t now_us = microseconds_of(time_ns);

    for (struct sighting *seen = set; seen < set + WAYS; seen++) {
        if (seen->fingerprint != print->fingerprint)
            continue;

        const enum likeness likeness = judge_repeat(duplicates, seen, print, time_ns, now_us);
        const bool copied = seen->copied;

        if (likeness == LIKENESS_ORIGINAL) {
            memmove(set + 1, set, (size_t)(seen - set) * sizeof *set);
            set[0] = (struct sighting){print->fingerprint, now_us, print->path, copied, true};
        }
        return likeness;
    }
    return LIKENESS_ORIGINAL;
}

enum likeness duplicates_judge(struct duplicates *duplicates, const struct packet *packet,
                               const struct parsed *parsed)
{
    struct print print;

    if (!take_any_print(duplicates, &print, packet, parsed) ||
        remember(duplicates, &print, packet->time_ns))
        return LIKENESS_ORIGINAL;
    return judge_known(duplicates, &print, packet->time_ns);
}

/* In stages: take fingerprints and prefetch their sets; remember the new; judge the others. */
ALWAYS_INLINE struct copies find_copies(struct duplicates *duplicates, struct parser *parser,
                                        const struct grouped_burst *burst)
{
    const struct packet *packets = burst->packets;
    struct print prints[BURST_MAX];
    packet_set printed = 0, fresh = 0;
    struct copies copies = {0};

    for (const struct stack_group *group = burst->groups;
         group < burst->groups + burst->group_count; group++) {
        const enum stack_form form = stack_form(group->stack);

        printed |= form == FORM_IPV4 ? take_prints(duplicates, prints, packets, group, FORM_IPV4)
                   : form == FORM_IPV6
                       ? take_prints(duplicates, prints, packets, group, FORM_IPV6)
                       : take_prints(duplicates, prints, packets, group, FORM_OTHER_TUNNEL);
    }
    FOR_EACH_PACKET (i, packet_set_all(burst->count) ^ printed) {
        struct parsed parsed;

        parse_packet(parser, burst->link_type, &packets[i], &parsed);
        if (take_any_print(duplicates, &prints[i], &packets[i], &parsed))
            printed |= packet_set_of(i);
    }
    FOR_EACH_PACKET (i, printed)
        fresh |= (packet_set)remember(duplicates, &prints[i], packets[i].time_ns) << i;
    FOR_EACH_PACKET (i, printed ^ fresh) {
        const enum likeness likeness = judge_known(duplicates, &prints[i], packets[i].time_ns);

        copies.all |= (packet_set)(likeness != LIKENESS_ORIGINAL) << i;
        copies.proofs |= (packet_set)(likeness == LIKENESS_PROOF) << i;
    }
    return copies;
}

FOR_AVX2 static struct copies find_copies_avx2(struct duplicates *duplicates, struct parser *parser,
                                               const struct grouped_burst *burst)
{
    return find_copies(duplicates, parser, burst);
}

struct copies duplicates_find(struct duplicates *duplicates, struct parser *parser,
                              const struct grouped_burst *burst)
{
    return burst->use_avx2 ? find_copies_avx2(duplicates, parser, burst)
                           : find_copies(duplicates, parser, burst);
}
