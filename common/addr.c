#include "common/addr.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "common/memory.h"
#include "common/units.h"

enum { IPV4_MAPPED_BITS = 96 };

/* Reads up to five digits. Gives the text after them, or NULL without any. */
static inline const char *scan_digits(const char *at, unsigned *value)
{
    const char *const start = at;
    unsigned number = 0;

    for (; at - start < 5 && *at >= '0' && *at <= '9'; at++)
        number = number * 10 + (unsigned)(*at - '0');
    *value = number;
    return at == start ? NULL : at;
}

/* Refuses leading zeros, which some tools read as octal and others as decimal. */
static inline const char *scan_octet(const char *at, uint32_t *value)
{
    const uint32_t first = (uint32_t)at[0] - '0';

    if (first > 9)
        return NULL;

    /* Without branches: how many digits an octet has cannot be predicted. */
    const uint32_t second = (uint32_t)at[1] - '0', has_second = (second <= 9) & (first != 0);
    const uint32_t third = (uint32_t)at[1 + has_second] - '0',
                   has_third = has_second & (third <= 9);

    *value = first + ((9 * first + second) & -has_second);
    *value += (9 * *value + third) & -has_third;
    return *value <= UINT8_MAX ? at + 1 + has_second + has_third : NULL;
}

/* Callers check what follows, which may be a digit too many. */
static inline const char *scan_ipv4(const char *at, struct addr *addr)
{
    uint32_t number = 0, octet;

#pragma GCC unroll 4
    for (size_t i = 0; i < sizeof number; i++) {
        if ((i > 0 && *at++ != '.') || !(at = scan_octet(at, &octet)))
            return NULL;
        number = number << 8 | octet;
    }
    number = htonl(number);
    *addr = addr_from_ipv4((const uint8_t *)&number);
    return at;
}

/* Brackets and a zone ("%eth0") are allowed, and mean nothing on the wire. */
static bool read_address(const char *text, size_t size, struct addr *addr)
{
    char bare[ADDR_TEXT_SIZE];

    if (size >= 2 && text[0] == '[' && text[size - 1] == ']') {
        text++;
        size -= 2;
    }
    const char *zone = memchr(text, '%', size);
    if (zone)
        size = (size_t)(zone - text);
    if (size >= sizeof bare)
        return false;
    memcpy(bare, text, size);
    bare[size] = '\0';

    const char *end = scan_ipv4(bare, addr);
    return end ? *end == '\0' : inet_pton(AF_INET6, bare, addr->bytes) == 1;
}

int addr_parse(const char *text, struct addr *addr, struct error *err)
{
    const char *end = scan_ipv4(text, addr);

    if ((end && *end == '\0') || read_address(text, strlen(text), addr))
        return 0;
    return error_set(err, "'%.80s' is not an IP address such as 10.2.0.7 or fd00:2::7", text);
}

const char *addr_format(const struct addr *addr, char text[ADDR_TEXT_SIZE])
{
    if (addr_is_ipv4(addr))
        return inet_ntop(AF_INET, addr->bytes + 12, text, ADDR_TEXT_SIZE);
    return inet_ntop(AF_INET6, addr->bytes, text, ADDR_TEXT_SIZE);
}

/* Gives the colon before the port. Without brackets, an IPv6 address would swallow the port. */
static const char *scan_endpoint_address(const char *text, struct addr *addr)
{
    const char *colon = scan_ipv4(text, addr);

    if (colon && *colon == ':')
        return colon;
    colon = strrchr(text, ':');
    if (!colon || (text[0] != '[' && colon != strchr(text, ':')))
        return NULL;
    return read_address(text, (size_t)(colon - text), addr) ? colon : NULL;
}

int endpoint_parse(const char *text, struct addr *addr, uint16_t *port, struct error *err)
{
    unsigned value = 0;
    const char *colon = scan_endpoint_address(text, addr);
    const char *end = colon ? scan_digits(colon + 1, &value) : NULL;

    if (!end || *end != '\0' || value > UINT16_MAX)
        return error_set(
            err, "'%.80s' is not an address and port such as 10.2.0.7:873 or [fd00:2::7]:873",
            text);
    *port = (uint16_t)value;
    return 0;
}

const char *endpoint_format(const struct addr *addr, uint16_t port, char text[ENDPOINT_TEXT_SIZE])
{
    char bare[ADDR_TEXT_SIZE];

    snprintf(text, ENDPOINT_TEXT_SIZE, addr_is_ipv4(addr) ? "%s:%u" : "[%s]:%u",
             addr_format(addr, bare), port);
    return text;
}

static struct addr first_bits(struct addr addr, unsigned length)
{
    for (unsigned i = length / 8; i < sizeof addr.bytes; i++)
        addr.bytes[i] &= i == length / 8 ? (uint8_t)(0xff00 >> length % 8) : 0;
    return addr;
}

int prefix_parse(const char *text, struct prefix *prefix, struct error *err)
{
    const size_t size = strcspn(text, "/");
    const unsigned implied_bits = memchr(text, ':', size) ? 0 : IPV4_MAPPED_BITS;
    unsigned length = 128 - implied_bits;
    char meant[ENDPOINT_TEXT_SIZE];
    struct addr addr;

    if (!read_address(text, size, &addr))
        return error_set(err, "'%.80s' is not a prefix such as 10.1.0.0/16 or fd00:1::/32", text);
    if (text[size] == '/') {
        const char *end = scan_digits(text + size + 1, &length);

        if (!end || *end != '\0' || length > 128 - implied_bits)
            return error_set(err, "the length of '%.80s' must be from 0 to %u", text,
                             128 - implied_bits);
    }
    prefix->length = (uint8_t)(implied_bits + length);
    prefix->addr = first_bits(addr, prefix->length);
    if (!addr_equal(&prefix->addr, &addr))
        return error_set(err, "'%.80s' has bits set past its length; did you mean %s?", text,
                         prefix_format(prefix, meant));
    return 0;
}

const char *prefix_format(const struct prefix *prefix, char text[ENDPOINT_TEXT_SIZE])
{
    char bare[ADDR_TEXT_SIZE];

    snprintf(text, ENDPOINT_TEXT_SIZE, "%s/%d", addr_format(&prefix->addr, bare),
             prefix->length - (addr_is_ipv4(&prefix->addr) ? IPV4_MAPPED_BITS : 0));
    return text;
}

bool prefix_contains(const struct prefix *prefix, const struct addr *addr)
{
    const struct addr start = first_bits(*addr, prefix->length);

    return addr_is_ipv4(addr) == addr_is_ipv4(&prefix->addr) && addr_equal(&start, &prefix->addr);
}

/* Commonest first. A number's first name is the one printed. */
static const struct {
    const char *name;
    uint8_t number;
} protocols[] = {
    {"tcp", 6},        {"udp", 17},  {"icmp", 1},   {"icmpv6", 58}, {"sctp", 132},    {"gre", 47},
    {"esp", 50},       {"ah", 51},   {"igmp", 2},   {"ipip", 4},    {"dccp", 33},     {"ipv6", 41},
    {"ospf", 89},      {"pim", 103}, {"vrrp", 112}, {"l2tp", 115},  {"udplite", 136}, {"icmp6", 58},
    {"ipv6-icmp", 58}, {"tcp6", 6},  {"udp6", 17},
};

int protocol_parse(const char *text, uint8_t *proto, struct error *err)
{
    uint64_t number;

    if (isdigit((unsigned char)text[0]) && number_parse(text, 0, UINT8_MAX, &number, err) == 0) {
        *proto = (uint8_t)number;
        return 0;
    }
    for (size_t i = 0; i < COUNT_OF(protocols); i++) {
        if (strcasecmp(text, protocols[i].name) == 0) {
            *proto = protocols[i].number;
            return 0;
        }
    }
    return error_set(
        err, "'%.80s' is not a protocol: use a name such as tcp, udp or icmp, or 0 to 255", text);
}

const char *protocol_name(uint8_t proto)
{
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        if (protocols[i].number == proto)
            return protocols[i].name;
    return NULL;
}
