/*
 * A flow's identity, the same for both directions: the smaller end comes first.
 *
 * Untunnelled IPv4 fits in the two words of a `key`. Any other flow is wide: its addresses are in
 * a `key_tail`, and the words hold its tunnel instead. The words are built in registers, never
 * field by field in memory, where reading them back would stall. Ports and addresses stay in
 * network order.
 *
 *              bits 63-48         47-32     31-0, narrow   31-0, wide
 *   word 0     VLAN               port 0    address 0      tunnel id
 *   word 1     flags, protocol    port 1    address 1      tunnel kind
 */
#pragma once

#include "probe/parse/bytes.h"
#include "probe/parse/parse.h"

struct key {
    uint64_t words[2];
};

struct key_tail {
    struct addr addr[2];
    struct addr outer[2];
};

#define KEY_VALID (UINT64_C(1) << 56) /* so that no key equals zeroed memory */
#define KEY_WIDE (UINT64_C(1) << 57)
#define KEY_ENCRYPTED (UINT64_C(1) << 58)

enum { KEY_PORT_SHIFT = 32, KEY_TOP_SHIFT = 48, KEY_DIRECTION_SHIFT = 59 };

/* For DIRECTION_NONE, DIRECTION_IN and DIRECTION_OUT: the way that the other end's packets go. */
static inline unsigned direction_from_end(unsigned direction, unsigned end)
{
    return direction && end ? DIRECTION_IN + DIRECTION_OUT - direction : direction;
}

/* Two of the flags say which way end 0's packets go, where the router's MAC tells. */
static inline void key_set_direction(struct key *key, unsigned sender, enum direction direction)
{
    key->words[1] |= (uint64_t)direction_from_end(direction, sender) << KEY_DIRECTION_SHIFT;
}

static inline enum direction key_direction(const struct key *key, unsigned sender)
{
    return direction_from_end(key->words[1] >> KEY_DIRECTION_SHIFT & 3, sender);
}

static inline bool key_is_wide(const struct key *key)
{
    return key->words[1] & KEY_WIDE;
}

static inline bool key_equal(const struct key *a, const struct key *b)
{
    return ((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1])) == 0;
}

static inline bool key_tail_equal(const struct key_tail *a, const struct key_tail *b)
{
    return addr_equal(&a->addr[0], &b->addr[0]) && addr_equal(&a->addr[1], &b->addr[1]) &&
           addr_equal(&a->outer[0], &b->outer[0]) && addr_equal(&a->outer[1], &b->outer[1]);
}

/* Both makers return the end that sent the packet. They do not branch on it: it is a coin toss. */
static inline unsigned key_make_narrow(struct key *key, const uint8_t *source,
                                       const uint8_t *destination, const uint8_t *ports,
                                       uint8_t proto, uint16_t vlan)
{
    const uint64_t from = load32(source) | (uint64_t)load16(ports) << KEY_PORT_SHIFT;
    const uint64_t to = load32(destination) | (uint64_t)load16(ports + 2) << KEY_PORT_SHIFT;
    const unsigned sender = from > to;
    const uint64_t swap = (from ^ to) & -(uint64_t)sender;

    key->words[0] = (from ^ swap) | (uint64_t)vlan << KEY_TOP_SHIFT;
    key->words[1] = (to ^ swap) | (uint64_t)proto << KEY_TOP_SHIFT | KEY_VALID;
    return sender;
}

/* `addresses` is the source's 16 bytes, then the destination's. */
static inline unsigned key_make_wide(struct key *key, struct key_tail *tail,
                                     const uint8_t *addresses, const uint8_t *ports, uint8_t proto,
                                     uint16_t vlan)
{
    const uint64_t port[2] = {load16(ports), load16(ports + 2)};
    const __uint128_t from = (__uint128_t)load64(addresses) << 64 | load64(addresses + 8);
    const __uint128_t to = (__uint128_t)load64(addresses + 16) << 64 | load64(addresses + 24);
    const unsigned sender = from == to ? port[0] > port[1] : from > to;
    const uint64_t swap = (port[0] ^ port[1]) & -(uint64_t)sender;

    memcpy(&tail->addr[sender], addresses, sizeof(struct addr));
    memcpy(&tail->addr[!sender], addresses + sizeof(struct addr), sizeof(struct addr));
    memset(tail->outer, 0, sizeof tail->outer);
    key->words[0] = (port[0] ^ swap) << KEY_PORT_SHIFT | (uint64_t)vlan << KEY_TOP_SHIFT;
    key->words[1] = (port[1] ^ swap) << KEY_PORT_SHIFT | (uint64_t)proto << KEY_TOP_SHIFT |
                    KEY_VALID | KEY_WIDE;
    return sender;
}

/* The key of any flow. `tail` is written only if the key is wide. */
unsigned key_make(struct key *key, struct key_tail *tail, const struct parsed *parsed);

/* Fills in the flow's tuple and `encrypted`, and all of the path but its sites. */
void key_unpack(const struct key *key, const struct key_tail *tail, struct flow *flow,
                struct flow_path *path);
