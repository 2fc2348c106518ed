#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/memory.h"
#include "probe/meter/flow_table.h"
#include "probe/parse/wire.h"
#include "tests/unit/frames.h"

static const struct frame_plan plans[] = {
    {"10.1.0.1:40000", "10.2.0.1:443", IPPROTO_TCP, SYN, 0, 0},
    {"10.1.0.1:53", "10.2.0.1:53", IPPROTO_UDP, 0, 7, 0},
    {"[fd00:1::1]:40000", "[fd00:2::1]:443", IPPROTO_TCP, SYN | ACK, 4095, 0},
    {"[fd00:1::1]:9", "[fd00:1::1]:7", IPPROTO_UDP, 0, 0, 0},
};

static struct parser parser;

static void reads_a_tagged_ipv6_answer(void **state)
{
    uint8_t data[FRAME_HEADERS_MAX];
    const struct packet packet = frame_build(data, plans[2]);
    char text[ENDPOINT_TEXT_SIZE];
    struct parsed parsed;

    (void)state;
    parse_packet(&parser, LINK_TYPE_ETHERNET, &packet, &parsed);
    assert_int_equal(parsed.verdict, VERDICT_FLOW);
    assert_string_equal(endpoint_format(&parsed.addr[0], parsed.port[0], text), plans[2].from);
    assert_string_equal(endpoint_format(&parsed.addr[1], parsed.port[1], text), plans[2].to);
    assert_int_equal(parsed.vlan, 4095);
    assert_int_equal(parsed.ip_bytes, 82);
    assert_int_equal(parsed.greeting, GREETING_ANSWER);
}

static void names_each_rejection(void **state)
{
    static const struct {
        uint8_t plan, at, value, captured_bytes, verdict;
        const char *label;
    } cases[] = {
        {0, 13, 0x06, 54, VERDICT_NON_IP, "ARP"},
        {0, 12, 0x77, 54, VERDICT_NON_IP, "EtherType 0x7700"},
        {0, 12, 0x01, 54, VERDICT_NON_IP, "LLC"},
        {0, 0, 0, 13, VERDICT_MALFORMED, "short Ethernet header"},
        {1, 0, 0, 17, VERDICT_MALFORMED, "short VLAN tag"},
        {0, 0, 0, 33, VERDICT_MALFORMED, "short IPv4 header"},
        {0, 14, 0x55, 54, VERDICT_MALFORMED, "wrong IPv4 version"},
        {0, 14, 0x44, 54, VERDICT_MALFORMED, "wrong IPv4 header length"},
        {0, 17, 19, 54, VERDICT_MALFORMED, "wrong IPv4 total length"},
        {0, 17, 23, 54, VERDICT_MALFORMED, "short TCP header"},
        {3, 0, 0, 53, VERDICT_MALFORMED, "short IPv6 header"},
        {3, 14, 0x40, 62, VERDICT_MALFORMED, "wrong IPv6 version"},
        {3, 19, 7, 62, VERDICT_MALFORMED, "short UDP header"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        uint8_t data[FRAME_HEADERS_MAX];
        struct packet packet = frame_build(data, plans[cases[i].plan]);
        char text[REASON_TEXT_SIZE];
        struct parsed parsed;

        data[cases[i].at] = cases[i].value;
        packet.captured_bytes = cases[i].captured_bytes;
        parse_packet(&parser, LINK_TYPE_ETHERNET, &packet, &parsed);
        assert_int_equal(parsed.verdict, cases[i].verdict);
        assert_string_equal(reason_label(parsed.reason, text), cases[i].label);
    }
}

static void a_tunnel_follows_its_ends_through_the_key(void **state)
{
    struct parsed there = {.port = {9, 7}, .tunnel = TUNNEL_VXLAN, .tunnel_id = 77}, back = there;
    struct key keys[2];
    struct key_tail tails[2];
    struct flow flow;
    struct flow_path path;

    (void)state;
    for (uint8_t end = 0; end < 2; end++) {
        there.addr[end] = back.addr[!end] = addr_from_ipv4((uint8_t[]){10, 0, 0, 9 - end});
        there.outer[end] = back.outer[!end] = addr_from_ipv4((uint8_t[]){192, 0, 2, end});
        back.port[!end] = there.port[end];
    }

    const unsigned sender = key_make(&keys[0], &tails[0], &there);

    assert_int_equal(key_make(&keys[1], &tails[1], &back), !sender);
    assert_true(key_equal(&keys[0], &keys[1]) && key_tail_equal(&tails[0], &tails[1]));
    key_unpack(&keys[0], &tails[0], &flow, &path);
    assert_true(addr_equal(&flow.addr[sender], &there.addr[0]));
    assert_true(addr_equal(&path.outer[sender], &there.outer[0]));
    assert_int_equal(flow.port[sender], 9);
    assert_int_equal(path.tunnel, TUNNEL_VXLAN);
    assert_int_equal(path.tunnel_id, 77);
}

static void portable_code_matches_the_processor(void **state)
{
    const struct bucket bucket = {.tags = {3, 0x8001, 3, 0xffff, 5, 7, 9, 3}};

    (void)state;
    for (uint32_t tag = 0; tag <= UINT16_MAX; tag++)
        assert_int_equal(bucket_match(&bucket, (uint16_t)tag),
                         bucket_match_portable(&bucket, (uint16_t)tag));
}

static void each_table_hashes_its_own_way(void **state)
{
    const struct key key = {{1, KEY_VALID}};
    struct key_hasher hashers[2];

    (void)state;
    key_hasher_init(&hashers[0]);
    key_hasher_init(&hashers[1]);
    assert_int_not_equal(key_hash(&hashers[0], &key, NULL), key_hash(&hashers[1], &key, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_tagged_ipv6_answer),
        cmocka_unit_test(names_each_rejection),
        cmocka_unit_test(a_tunnel_follows_its_ends_through_the_key),
        cmocka_unit_test(portable_code_matches_the_processor),
        cmocka_unit_test(each_table_hashes_its_own_way),
    };

    parser_init(&parser, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
