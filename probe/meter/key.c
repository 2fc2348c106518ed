#include "probe/meter/key.h"

enum { IPV4_AT = 12 }; /* in a v4-mapped address */

unsigned key_make(struct key *key, struct key_tail *tail, const struct parsed *parsed)
{
    const struct addr *addr = parsed->addr;
    const uint16_t ports[2] = {htobe16(parsed->port[0]), htobe16(parsed->port[1])};
    unsigned sender;

    if (parsed->tunnel == TUNNEL_NONE && addr_is_ipv4(&addr[0]) && addr_is_ipv4(&addr[1])) {
        sender = key_make_narrow(key, addr[0].bytes + IPV4_AT, addr[1].bytes + IPV4_AT,
                                 (const uint8_t *)ports, parsed->proto, parsed->vlan);
    } else {
        sender = key_make_wide(key, tail, (const uint8_t *)addr, (const uint8_t *)ports,
                               parsed->proto, parsed->vlan);
        key->words[0] |= parsed->tunnel_id;
        key->words[1] |= parsed->tunnel;
        tail->outer[sender] = parsed->outer[0];
        tail->outer[!sender] = parsed->outer[1];
    }
    if (parsed->encrypted)
        key->words[1] |= KEY_ENCRYPTED;
    return sender;
}

void key_unpack(const struct key *key, const struct key_tail *tail, struct flow *flow,
                struct flow_path *path)
{
    memset(path, 0, sizeof *path);
    path->vlan = (uint16_t)(key->words[0] >> KEY_TOP_SHIFT);
    flow->proto = (uint8_t)(key->words[1] >> KEY_TOP_SHIFT);
    flow->encrypted = key->words[1] & KEY_ENCRYPTED;

    for (unsigned end = 0; end < 2; end++) {
        const uint32_t ipv4 = (uint32_t)key->words[end];

        path->direction[end] = key_direction(key, end);
        flow->port[end] = be16toh((uint16_t)(key->words[end] >> KEY_PORT_SHIFT));
        flow->addr[end] = key_is_wide(key) ? tail->addr[end] : addr_from_ipv4(&ipv4);
    }
    if (key_is_wide(key)) {
        path->tunnel_id = (uint32_t)key->words[0];
        path->tunnel = (uint8_t)key->words[1];
        memcpy(path->outer, tail->outer, sizeof path->outer);
    }
}
