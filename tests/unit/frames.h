/* Frames for the tests of the parser, the meter and the capture readers. */
#pragma once

#include <netinet/in.h>

#include "common/addr.h"
#include "common/burst.h"

enum { SYN = 0x02, ACK = 0x10, FRAME_HEADERS_MAX = 96 };

struct frame_plan {
    const char *from, *to; /* endpoints */
    uint8_t proto;
    uint8_t flags;       /* TCP's, or ICMP's type */
    uint16_t vlan;       /* 0: untagged */
    uint32_t wire_bytes; /* 0: 100 */
};

static inline uint8_t *put_be16(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
    return at + 2;
}

/* Only the headers are captured. */
static inline struct packet frame_build(uint8_t data[FRAME_HEADERS_MAX], struct frame_plan plan)
{
    const uint32_t wire_bytes = plan.wire_bytes ?: 100;
    struct addr addr[2];
    uint16_t port[2];
    struct error err;
    uint8_t *at = data + 12;

    if (endpoint_parse(plan.from, &addr[0], &port[0], &err) ||
        endpoint_parse(plan.to, &addr[1], &port[1], &err))
        __builtin_trap();
    memset(data, 0, FRAME_HEADERS_MAX);
    if (plan.vlan)
        at = put_be16(put_be16(at, 0x8100), plan.vlan);
    at = put_be16(at, addr_is_ipv4(&addr[0]) ? 0x0800 : 0x86dd);

    const uint32_t ip_bytes = wire_bytes - (uint32_t)(at - data);

    if (addr_is_ipv4(&addr[0])) {
        at[0] = 0x45;
        put_be16(at + 2, ip_bytes > UINT16_MAX ? 0 : ip_bytes);
        at[9] = plan.proto;
        memcpy(at + 12, addr[0].bytes + 12, 4);
        memcpy(at + 16, addr[1].bytes + 12, 4);
        at += 20;
    } else {
        at[0] = 0x60;
        put_be16(at + 4, ip_bytes - 40);
        at[6] = plan.proto;
        memcpy(at + 8, addr, sizeof addr);
        at += 40;
    }
    put_be16(put_be16(at, port[0]), port[1]);
    at[plan.proto == IPPROTO_TCP ? 13 : 0] |= plan.flags;
    at += plan.proto == IPPROTO_TCP ? 20 : 8;
    return (struct packet){data, 0, (uint32_t)(at - data), wire_bytes};
}
