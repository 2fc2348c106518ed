/*
 * Decides which of several meters gets a frame. Ports are left out, since fragments lack them. A
 * tunnel's later fragment has no inner header either, but the parser recalls that of the first.
 */
#include "common/hash.h"
#include "probe/mirror/mirror.h"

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

static uint64_t sum_general(struct mirror *mirror, const struct packet *packet)
{
    struct packet frame = *packet;
    struct parsed parsed;

    /* A stray frame stays as it is, and any meter may count it. */
    if (mirror->config.delivery)
        parse_mirrored(&mirror->scout, LINK_TYPE_ETHERNET, packet, &frame);
    parse_packet(&mirror->scout, LINK_TYPE_ETHERNET, &frame, &parsed);
    return sum_ipv6(parsed.addr[0].bytes, parsed.addr[1].bytes);
}

/* Returns the packets that it has done. Their lengths may be anything, as a mirror truncates. */
static packet_set hash_group(const struct stack_group *group, const struct packet *packets,
                             uint32_t *hashes)
{
    const struct stack stack = *group->stack;
    packet_set done = group->packets;

    FOR_EACH_PACKET (i, group->packets) {
        const uint8_t *ip = packets[i].data + stack.ip.at;

        if (UNLIKELY(packets[i].captured_bytes < stack.payload_at))
            done ^= packet_set_of(i);
        else if (stack.ip.is_ipv6)
            hashes[i] =
                (uint32_t)hash_mix(sum_ipv6(ip + 8, packets[i].data + stack.ip.destination_at), 0);
        else
            hashes[i] = (uint32_t)hash_mix(sum_ipv4(ip + 12, ip + 16), 0);
    }
    return done;
}

void mirror_hash_hosts(struct mirror *mirror, const struct burst *burst, uint32_t *hashes)
{
    packet_set left = packet_set_all(burst->count);

    /* A remote mirror is a tunnel like any other, but for TZSP, which may be on any port. */
    if (mirror->config.delivery != DELIVERY_TZSP) {
        struct grouped_burst grouped;

        templates_match(&mirror->host_templates, LINK_TYPE_ETHERNET, burst->packets, burst->count,
                        &grouped);
        for (unsigned i = 0; i < grouped.group_count; i++)
            left ^= hash_group(&grouped.groups[i], burst->packets, hashes);
    }
    FOR_EACH_PACKET (i, left)
        hashes[i] = (uint32_t)hash_mix(sum_general(mirror, &burst->packets[i]), 0);
}
