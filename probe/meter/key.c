#include "probe/meter/key.h"

enum { IPV4_AT = 12 }; /* in a v4-mapped address */

unsigned key_make(struct key *key, struct key_tail *tail, const struct parsed *parsed)
{
    const struct addr *addr = parsed->addr;

    if (parsed->tunnel != TUNNEL_NONE || !addr_is_ipv4(&addr[0]) || !addr_is_ipv4(&addr[1]))
        return key_make_wide(key, tail, parsed);
    return key_make_narrow(key,
                           (uint64_t)load_be32(addr[0].bytes + IPV4_AT) << 32 |
                               load_be32(addr[1].bytes + IPV4_AT),
                           parsed);
}

void key_unpack(const struct key *key, const struct key_tail *tail, struct flow *flow,
                struct flow_path *path)
{
    memset(path, 0, sizeof *path);
    path->vlan = (uint16_t)(key->words[1] >> KEY_VLAN_SHIFT);
    flow->proto = (uint8_t)(key->words[1] >> KEY_PROTO_SHIFT);
    flow->encrypted = key->words[1] & KEY_ENCRYPTED;

    for (unsigned end = 0; end < 2; end++) {
        const uint32_t ipv4 = htobe32((uint32_t)(key->words[0] >> (end ? 0 : 32)));

        path->direction[end] = key_direction(key, end);
        flow->port[end] = (uint16_t)(key->words[1] >> (end ? 0 : 16));
        flow->addr[end] = key_is_wide(key) ? tail->addr[end] : addr_from_ipv4(&ipv4);
    }
    if (key_is_wide(key)) {
        path->tunnel_id = (uint32_t)key->words[0];
        path->tunnel = (uint8_t)(key->words[0] >> 32);
        memcpy(path->outer, tail->outer, sizeof path->outer);
    }
}
