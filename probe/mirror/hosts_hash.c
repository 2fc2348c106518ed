/*
 * Decides which of several meters gets a frame. Ports are left out, since fragments lack them. A
 * tunnel's later fragment has no inner header either, but the parser recalls that of the first.
 */
#include "common/hash.h"
#include "probe/mirror/mirror.h"
#include "probe/parse/plain.h"

/* A sum, so that both directions agree. */
static uint64_t sum_ipv4(const uint8_t *source, const uint8_t *destination)
{
    return (uint64_t)load32(source) + load32(destination);
}

/* As sum_ipv4() for mapped addresses, whose first twelve bytes cancel out. */
static uint64_t sum_ipv6(const uint8_t *source, const uint8_t *destination)
{
    return sum_ipv4(source + 12, destination + 12) + (load64(source) ^ load64(destination)) +
           (load32(source + 8) ^ load32(destination + 8));
}

NEVER_INLINE uint64_t sum_general(struct parser *parser, const struct packet *frame)
{
    struct parsed parsed;

    parse_packet(parser, LINK_TYPE_ETHERNET, frame, &parsed);
    return sum_ipv6(parsed.addr[0].bytes, parsed.addr[1].bytes);
}

static uint64_t sum_hosts(struct parser *parser, const struct packet *frame)
{
    struct plain plain;

    switch (parse_plain(parser, frame, &plain)) {
    case PLAIN_IPV4:
        return sum_ipv4(plain.addresses, plain.addresses + 4);
    case PLAIN_IPV6:
        return sum_ipv6(plain.addresses, plain.addresses + 16);
    default:
        return sum_general(parser, frame);
    }
}

void mirror_hash_hosts(struct mirror *mirror, const struct burst *burst, uint32_t *hashes)
{
    for (uint32_t i = 0; i < burst->count; i++) {
        struct packet frame = burst->packets[i];

        /* A stray frame stays as it is, and any meter may count it. */
        if (mirror->config.delivery)
            parse_mirrored(&mirror->scout, LINK_TYPE_ETHERNET, &burst->packets[i], &frame);
        hashes[i] = (uint32_t)hash_mix(sum_hosts(&mirror->scout, &frame), 0);
    }
}
