/*
 * A flow's identity, the same for both directions: the smaller end comes first.
 *
 * Untunnelled IPv4 fits in the two words of a `key`. Any other flow is wide: its addresses are in
 * a `key_tail`, and the first word holds its tunnel instead. The words are built in registers,
 * never field by field in memory, where reading them back would stall.
 *
 *                   bits 63-56  55-48     47-32  31-16   15-0
 *   word 0, narrow  address 0                    address 1
 *   word 0, wide    tunnel kind                  tunnel id
 *   word 1          flags       protocol  VLAN   port 0  port 1
 */
#pragma once

#include "common/memory.h"
#include "probe/parse/bytes.h"
#include "probe/parse/hints.h"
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
#define KEY_DIRECTION_MASK (UINT64_C(3) << KEY_DIRECTION_SHIFT)

enum { KEY_VLAN_SHIFT = 32, KEY_PROTO_SHIFT = 48, KEY_DIRECTION_SHIFT = 59 };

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
    typedef uint64_t pair __attribute__((vector_size(16), aligned(8), may_alias));
    const pair *x = (const pair *)a, *y = (const pair *)b;
    const pair differences = (x[0] ^ y[0]) | (x[1] ^ y[1]) | (x[2] ^ y[2]) | (x[3] ^ y[3]);

    return !(differences[0] | differences[1]);
}

/* The makers return the end that sent the packet. It is a coin toss, so none branches on it. */
ALWAYS_INLINE uint64_t key_second_word(const struct parsed *parsed, unsigned sender)
{
    const uint32_t ports = (uint32_t)parsed->port[0] << 16 | parsed->port[1], turn = 16 * sender;

    return (ports << turn | ports >> (-turn & 31)) | (uint64_t)parsed->vlan << KEY_VLAN_SHIFT |
           (uint64_t)parsed->proto << KEY_PROTO_SHIFT |
           (parsed->encrypted ? KEY_VALID | KEY_ENCRYPTED : KEY_VALID);
}

/* `addresses` has the source in its upper half. */
ALWAYS_INLINE unsigned key_make_narrow(struct key *key, uint64_t addresses,
                                       const struct parsed *parsed)
{
    const uint64_t reversed = addresses << 32 | addresses >> 32;
    unsigned sender = addresses > reversed;

    if (UNLIKELY(addresses == reversed))
        sender = parsed->port[0] > parsed->port[1];
    *key = (struct key){{MIN_OF(addresses, reversed), key_second_word(parsed, sender)}};
    return sender;
}

ALWAYS_INLINE void order_addrs(struct addr ordered[2], const struct addr addr[2], unsigned sender)
{
#pragma GCC unroll 2
    for (unsigned i = 0; i < 2; i++) {
        const uint64_t swap = (addr[0].words[i] ^ addr[1].words[i]) & -(uint64_t)sender;

        ordered[0].words[i] = addr[0].words[i] ^ swap;
        ordered[1].words[i] = addr[1].words[i] ^ swap;
    }
}

ALWAYS_INLINE unsigned key_make_wide(struct key *key, struct key_tail *tail,
                                     const struct parsed *parsed)
{
    const struct addr *addr = parsed->addr;
    const __uint128_t source = (__uint128_t)addr[0].words[0] << 64 | addr[0].words[1];
    const __uint128_t destination = (__uint128_t)addr[1].words[0] << 64 | addr[1].words[1];
    unsigned sender = source > destination;

    if (UNLIKELY(addr_equal(&addr[0], &addr[1])))
        sender = parsed->port[0] > parsed->port[1];
    order_addrs(tail->addr, addr, sender);
    order_addrs(tail->outer, parsed->outer, sender);
    *key = (struct key){{(uint64_t)parsed->tunnel << 32 | parsed->tunnel_id,
                         key_second_word(parsed, sender) | KEY_WIDE}};
    return sender;
}

/* The key of any flow. `tail` is written only if the key is wide. */
unsigned key_make(struct key *key, struct key_tail *tail, const struct parsed *parsed);

/* Fills in the flow's tuple and `encrypted`, and all of the path but its sites. */
void key_unpack(const struct key *key, const struct key_tail *tail, struct flow *flow,
                struct flow_path *path);
