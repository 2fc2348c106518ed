/* Frames with random stacks of headers. Every bit that decides nothing is random too. */
#pragma once

#include "probe/parse/wire.h"
#include "tests/unit/checks.h"

enum { DRAFT_BYTES = 1024, ANY_IP = 0, ANY_TYPE = 1 };

/*
 * A header is in hex, in which x is random, and T, P and N are digits of the EtherType, PPP
 * protocol and IP protocol of what follows.
 */
struct wrapping {
    uint16_t takes;  /* an EtherType, ANY_IP or ANY_TYPE */
    uint16_t number; /* its own EtherType, or IP protocol */
    const char *hex;
};

static const struct wrapping transports[] = {
    {0, IPPROTO_TCP, "9c4x 005x xxxxxxxx xxxxxxxx 50xx xxxx xxxxxxxx"},
    {0, IPPROTO_TCP, "005x 9c4x xxxxxxxx xxxxxxxx 50xx xxxx xxxxxxxx"},
    {0, IPPROTO_UDP, "003x 003x xxxxxxxx"},
    {0, IPPROTO_ESP, "xxxxxxxx xxxxxxxx"},
    {0, IPPROTO_UDP, "003x ca6c xxxxxxxx 04000000 xxxxxxx1 xxxxxxxx 00000000"}, /* WireGuard */
    {0, IPPROTO_UDP, "003x 003x xxxxxxxx 04000000 xxxxxxx1 xxxxxxxx 00000000"},
    {0, IPPROTO_UDP, "1194 003x xxxxxxxx xxxxxxxx"},
    {0, IPPROTO_ICMP, "0800xxxx"},
};

static const struct wrapping tags[] = {
    {ANY_TYPE, TYPE_VLAN, "x00x TTTT"},
    {ANY_TYPE, TYPE_SERVICE_VLAN, "xxxx TTTT"},
    {ANY_TYPE, 0x8926, "xxxxxxxx TTTT"},
    {ANY_TYPE, TYPE_CISCO_METADATA, "xxxxxxxxxxxx TTTT"},
    {ANY_TYPE, 0x8988, "xxxxxxxxxxxx TTTT"},
    {ANY_TYPE, 0xd28b, "00010010 xxxxxxxxxxxxxxxx TTTT"},
    {ANY_TYPE, 0xd28b, "00010120 xxxxxxxxxxxx TTTT"},
    {ANY_TYPE, 0x88e5, "00xx xxxxxxxx TTTT"},
    {ANY_IP, TYPE_MPLS, "xxxxx1xx"},
    {ANY_IP, TYPE_MPLS, "xxxxx0xx xxxxx1xx"},
    {ANY_IP, 0x8864, "1100 xxxx xxxx PPPP"},
    {TYPE_BRIDGED, TYPE_MPLS, "xxxxx1xx 0000xxxx"},
    {TYPE_BRIDGED, TYPE_MPLS, "xxxxx1xx"},
    {TYPE_BRIDGED, TYPE_FABRICPATH, "xxxx"},
    {TYPE_BRIDGED, 0x88e7, "xxxxxxxx"},
};

/* The first four are those in which mirrors come, in the order of enum mirror_delivery. */
static const struct wrapping tunnels[] = {
    {TYPE_BRIDGED, IPPROTO_GRE, "100088be xxxxxxxx 1xxxx00x xxxxxxxx"},
    {TYPE_BRIDGED, IPPROTO_UDP, "xxxx 12b5 xxxxxxxx 08xxxx00 00000xxx"},
    {TYPE_BRIDGED, IPPROTO_GRE, "20006558 0000000x"},
    {TYPE_BRIDGED, IPPROTO_UDP, "xxxx 9090 xxxxxxxx 01000001 01"},
    {TYPE_BRIDGED, IPPROTO_GRE, "200088be xxxxxxxx"},
    {TYPE_BRIDGED, IPPROTO_GRE, "100022eb xxxxxxxx 2xxxxxxx xxxxxxxx xxxx00x1 xxxxxxxxxxxxxxxx"},
    {TYPE_BRIDGED, IPPROTO_UDP, "xxxx 17c1 xxxxxxxx 01xx6558 xxxxxxxx xxxxxxxx"},
    {TYPE_BRIDGED, 97, "3000"},
    {TYPE_BRIDGED, 115, "xxxxxxx1"},
    {TYPE_BRIDGED, IPPROTO_UDP, "xxxx 06a5 xxxxxxxx 00030000 xxxxxxx1"},
    {ANY_TYPE, IPPROTO_GRE, "b000 TTTT xxxxxxxx xxxxxxxx xxxxxxxx"},
    {ANY_TYPE, IPPROTO_GRE, "00008909 TTTT xxxxxxxxxxxx"},
    {ANY_TYPE, IPPROTO_UDP, "xxxx 1292 xxxxxxxx 0000 TTTT"},
    {ANY_IP, IPPROTO_IPIP, ""},
    {ANY_IP, IPPROTO_GRE, "0000883e"},
    {ANY_IP, IPPROTO_UDP, "xxxx 19eb xxxxxxxx xxxxx1xx"},
    {ANY_IP, IPPROTO_UDP, "xxxx 0868 xxxxxxxx 30ffxxxx xxxxxxxx"},
    {ANY_IP, IPPROTO_UDP, "0868 003x xxxxxxxx 30ffxxxx xxxxxxxx"},
    {ANY_IP, IPPROTO_UDP, "xxxx 0868 xxxxxxxx 34ffxxxx xxxxxxxx xxxxxx85 01xxxx00"},
    {ANY_IP, IPPROTO_UDP, "xxxx 06a5 xxxxxxxx 0002 xxxxxxxx ff03 PPPP"},
};

/* It grows from the inside out. */
struct draft {
    uint8_t bytes[DRAFT_BYTES];
    uint32_t at;
    uint16_t number; /* of its first header */
    uint64_t shape;  /* chooses the headers */
};

static inline uint32_t draft_choose(struct draft *draft, size_t count)
{
    return (uint32_t)((draft->shape = hash_mix(draft->shape, 1)) % count);
}

static inline void draft_prepend(struct draft *draft, uint16_t number, const char *hex)
{
    unsigned fields[] = {draft->number, draft->number == TYPE_IPV4 ? PPP_IPV4 : PPP_IPV6};
    bool is_high = false;

    for (const char *digit = hex + strlen(hex); digit-- > hex;) {
        unsigned *field = &fields[*digit == 'P'], value;

        if (*digit == ' ')
            continue;
        if (strchr("TPN", *digit)) {
            value = *field & 15;
            *field >>= 4;
        } else {
            value = *digit == 'x' ? random_below(16) : strtoul((char[]){*digit, 0}, NULL, 16);
        }
        if (is_high)
            draft->bytes[draft->at] |= (uint8_t)(value << 4);
        else
            draft->bytes[--draft->at] = (uint8_t)value;
        is_high = !is_high;
    }
    draft->number = number;
}

static inline void draft_add_ip(struct draft *draft)
{
    const unsigned kind = draft_choose(draft, 8);

    if (kind == 0)
        draft_prepend(draft, IPPROTO_ROUTING,
                      "NN020401 xxxxxxxx fd000002 00000000 00000000 0000000x");
    if (kind < 3)
        draft_prepend(draft, TYPE_IPV6,
                      "6xxxxxxx 0000 NN xx fd00000x 00000000 00000000 0000000x"
                      "fd000002 00000000 00000000 0000000x");
    else
        draft_prepend(draft, TYPE_IPV4, "45xx0000 xxxx4000 xx NN xxxx 0a0x000x 0a0x000x");

    const uint16_t length = htobe16(DRAFT_BYTES - draft->at - (kind < 3 ? IPV6_BYTES : 0));

    memcpy(draft->bytes + draft->at + (kind < 3 ? 4 : 2), &length, sizeof length);
}

static inline void draft_add_macs(struct draft *draft)
{
    draft_prepend(draft, TYPE_BRIDGED, "02000000000x 02000000000x TTTT");
}

/* Does nothing if the wrapping cannot carry what the draft is. */
static inline bool draft_wrap(struct draft *draft, const struct wrapping *wrapping)
{
    if (wrapping->takes == ANY_IP && draft->number != TYPE_IPV4 && draft->number != TYPE_IPV6)
        return false;
    if (wrapping->takes == TYPE_BRIDGED)
        draft_add_macs(draft);
    draft_prepend(draft, wrapping->number, wrapping->hex);
    return true;
}

static inline void draft_add_tags(struct draft *draft)
{
    for (unsigned count = 0; count < 2 && draft_choose(draft, 3) == 0; count++)
        draft_wrap(draft, &tags[draft_choose(draft, COUNT_OF(tags))]);
}

/* Frames of one `shape` have the same stack. */
static inline struct packet draft_frame(struct draft *draft, uint64_t shape,
                                        enum mirror_delivery delivery)
{
    *draft = (struct draft){.at = DRAFT_BYTES - 16 * (uint32_t)random_below(4), .shape = shape};

    const struct wrapping *transport =
        &transports[draft_choose(draft, draft_choose(draft, 4) ? 4 : COUNT_OF(transports))];

    draft_prepend(draft, transport->number, transport->hex);
    draft_add_ip(draft);
    draft_add_tags(draft);
    for (unsigned odds = 2; odds <= 8 && draft_choose(draft, odds) == 0; odds *= 4) {
        if (draft_wrap(draft, &tunnels[draft_choose(draft, COUNT_OF(tunnels))]))
            draft_add_ip(draft);
        draft_add_tags(draft);
    }
    if (delivery && draft_wrap(draft, &tunnels[delivery - DELIVERY_ERSPAN]))
        draft_add_ip(draft);
    draft_add_macs(draft);
    return (struct packet){draft->bytes + draft->at, 0, DRAFT_BYTES - draft->at,
                           DRAFT_BYTES - draft->at};
}
