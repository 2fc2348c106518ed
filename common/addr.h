/* IP addresses. One type holds both families: IPv4 is kept in its v4-mapped form. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "common/error.h"

struct addr {
    union {
        uint8_t bytes[16]; /* network order */
        uint64_t words[2];
    };
};

struct prefix {
    struct addr addr;
    uint8_t length; /* of the 128 bits: an IPv4 /16 is 112 */
};

enum { ADDR_TEXT_SIZE = 46, ENDPOINT_TEXT_SIZE = ADDR_TEXT_SIZE + 8 };

static inline bool addr_equal(const struct addr *a, const struct addr *b)
{
    return ((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1])) == 0;
}

static inline int addr_compare(const struct addr *a, const struct addr *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

static inline bool addr_is_ipv4(const struct addr *addr)
{
    return memcmp(addr->bytes, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12) == 0;
}

static inline bool addr_is_multicast(const struct addr *addr)
{
    return addr_is_ipv4(addr) ? addr->bytes[12] >> 4 == 0xe : addr->bytes[0] == 0xff;
}

/* Multicast that routers forward: not 224.0.0.0/24, nor IPv6's interface and link scopes. */
static inline bool addr_is_routed_group(const struct addr *addr)
{
    if (!addr_is_multicast(addr))
        return false;
    return addr_is_ipv4(addr) ? memcmp(addr->bytes + 12, "\xe0\0\0", 3) != 0
                              : (addr->bytes[1] & 0x0f) > 2;
}

/* From four bytes in network order. */
static inline struct addr addr_from_ipv4(const void *bytes)
{
    struct addr addr = {.bytes = {[10] = 0xff, [11] = 0xff}};

    memcpy(addr.bytes + 12, bytes, 4);
    return addr;
}

int addr_parse(const char *text, struct addr *addr, struct error *err);
const char *addr_format(const struct addr *addr, char text[ADDR_TEXT_SIZE]);

/* "10.2.0.7:40112" or "[fd00:2::7]:40112". */
int endpoint_parse(const char *text, struct addr *addr, uint16_t *port, struct error *err);
const char *endpoint_format(const struct addr *addr, uint16_t port, char text[ENDPOINT_TEXT_SIZE]);

/* "10.1.0.0/16", or a bare address. ::/0 holds no IPv4 address. */
int prefix_parse(const char *text, struct prefix *prefix, struct error *err);
const char *prefix_format(const struct prefix *prefix, char text[ENDPOINT_TEXT_SIZE]);
bool prefix_contains(const struct prefix *prefix, const struct addr *addr);

/* IP protocols, by name in any case or by number. The name of an unusual one is NULL. */
int protocol_parse(const char *text, uint8_t *proto, struct error *err);
const char *protocol_name(uint8_t proto);
