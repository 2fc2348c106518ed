#include "probe/mirror/duplicates.h"

#include <stdlib.h>

#include "common/hash.h"
#include "common/memory.h"
#include "common/timestamp.h"
#include "probe/parse/wire.h"

enum {
    WAYS = 4,
    PAYLOAD_BYTES = 32, /* TCP's header and timestamps; its checksum stands for the rest */

    /* A copy from another port has waited in a queue. An exact one follows within less than any
     * WAN's round trip, and so before a retransmission can. */
    REWRITTEN_WINDOW_US = 50000,
    EXACT_WINDOW_US = 1000,
};

struct sighting {
    uint64_t fingerprint;
    uint32_t time_us; /* wraps */
    uint16_t path;
    bool copied;    /* since it was first seen */
    bool copy_owed; /* no exact copy has followed the latest original */
};

void duplicates_init(struct duplicates *duplicates, uint32_t capacity)
{
    *duplicates = (struct duplicates){
        .sightings = memory_alloc(capacity, sizeof *duplicates->sightings),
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

static bool is_ipv4(const struct parsed *parsed)
{
    return parsed->ip_header[0] >> 4 == 4;
}

/* Without the TTL, the header's checksum, DSCP and ECN. */
static uint64_t fingerprint_of(const struct parsed *parsed)
{
    const uint8_t *ip = parsed->ip_header;
    const uint8_t *addresses = ip + (is_ipv4(parsed) ? 12 : 8);
    const uint8_t *end = parsed->payload + MIN_OF(parsed->payload_captured_bytes, PAYLOAD_BYTES);
    const uint64_t fields =
        is_ipv4(parsed) ? (uint64_t)load32(ip + 2) << 16 | load16(ip + 6) : load16(ip + 4);
    uint64_t seed = hash_mix(fields << 8 | parsed->proto, parsed->tunnel_id);

    if (parsed->tunnel != TUNNEL_NONE)
        seed = hash_bytes(parsed->outer, sizeof parsed->outer, seed);
    return hash_bytes(addresses, (size_t)(end - addresses), seed);
}

static uint16_t path_of(const struct packet *packet, const struct parsed *parsed)
{
    const size_t link_bytes = (size_t)(parsed->ip_header - packet->data);
    /* Further in are a tunnel's headers, which differ between true repeats too. */
    const size_t hashed_bytes =
        parsed->tunnel == TUNNEL_NONE ? link_bytes : MIN_OF(link_bytes, ETHERNET_BYTES - 2);
    const uint32_t ttl = parsed->ip_header[is_ipv4(parsed) ? 8 : 7];

    return (uint16_t)hash_bytes(packet->data, hashed_bytes, (ttl << 16 | parsed->vlan) << 8);
}

static bool has_tcp_header(const struct parsed *parsed)
{
    return parsed->proto == IPPROTO_TCP && !parsed->later_fragment &&
           parsed->payload_captured_bytes > TCP_FLAGS_AT;
}

static bool is_bare_ack(const struct parsed *parsed)
{
    return has_tcp_header(parsed) && parsed->tcp_flags == TCP_FLAG_ACK &&
           parsed->payload_bytes <= (parsed->payload[12] >> 4) * 4U;
}

/* Whether an IP id or a sequence number makes it differ from the sender's next packet. */
static bool is_numbered(const struct parsed *parsed)
{
    if (is_ipv4(parsed) && load16(parsed->ip_header + 4))
        return true;
    return has_tcp_header(parsed) && !is_bare_ack(parsed) && load32(parsed->payload + 4);
}

/* The packet's sighting, else the one to replace. */
static struct sighting *find_sighting(const struct duplicates *duplicates, uint64_t fingerprint,
                                      uint32_t now_us)
{
    struct sighting *set = &duplicates->sightings[(fingerprint & duplicates->set_mask) * WAYS];
    struct sighting *oldest = set;

    for (struct sighting *seen = set; seen < set + WAYS; seen++) {
        if (seen->fingerprint == fingerprint || !seen->fingerprint)
            return seen;
        if (now_us - seen->time_us > now_us - oldest->time_us)
            oldest = seen;
    }
    return oldest;
}

static enum likeness prove(struct sighting *seen)
{
    const bool first = !seen->copied;

    seen->copied = true;
    return first ? LIKENESS_PROOF : LIKENESS_COPY;
}

static enum likeness judge_exact_repeat(struct duplicates *duplicates, struct sighting *seen,
                                        int64_t time_ns, const struct parsed *parsed)
{
    if (is_numbered(parsed)) {
        duplicates->exact_copies_until_ns = time_ns + NS_PER_SECOND;
        return prove(seen);
    }
    if (!is_bare_ack(parsed))
        return LIKENESS_COPY;
    /* Duplicate ACKs look just like copies. If the mirror makes such, every second one is. */
    if (!seen->copy_owed || time_ns >= duplicates->exact_copies_until_ns)
        return LIKENESS_ORIGINAL;
    seen->copy_owed = false;
    return LIKENESS_COPY;
}

enum likeness duplicates_judge(struct duplicates *duplicates, const struct packet *packet,
                               const struct parsed *parsed)
{
    if (parsed->verdict != VERDICT_FLOW || !parsed->payload)
        return LIKENESS_ORIGINAL;

    const uint64_t fingerprint = fingerprint_of(parsed);
    const uint16_t path = path_of(packet, parsed);
    const uint32_t now_us = (uint32_t)(packet->time_ns / 1000);
    struct sighting *seen = find_sighting(duplicates, fingerprint, now_us);
    const bool known = seen->fingerprint == fingerprint;
    /* A copy may be stamped before its original. */
    const uint32_t apart_us = MIN_OF(now_us - seen->time_us, seen->time_us - now_us);
    enum likeness likeness = LIKENESS_ORIGINAL;

    if (known && path != seen->path && apart_us <= REWRITTEN_WINDOW_US)
        likeness = prove(seen);
    else if (known && apart_us <= EXACT_WINDOW_US)
        likeness = judge_exact_repeat(duplicates, seen, packet->time_ns, parsed);
    if (likeness == LIKENESS_ORIGINAL)
        *seen = (struct sighting){fingerprint, now_us, path, known && seen->copied, true};
    return likeness;
}
