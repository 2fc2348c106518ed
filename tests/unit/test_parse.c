#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/memory.h"
#include "probe/meter/flow_table.h"
#include "probe/parse/plain.h"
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

/* Returns whether the plain parser took the packet. */
static bool assert_parsers_agree(const struct packet *packet)
{
    struct plain plain;
    struct parsed parsed;
    const enum plain_kind kind = parse_plain(&parser, packet, &plain);
    const size_t size = kind == PLAIN_IPV4 ? 4 : 16;

    parse_packet(&parser, LINK_TYPE_ETHERNET, packet, &parsed);
    assert_true(parsed.ip_bytes <= packet->wire_bytes);
    if (kind == PLAIN_DECLINED)
        return false;
    assert_int_equal(parsed.verdict, VERDICT_FLOW);
    assert_int_equal(parsed.tunnel, TUNNEL_NONE);
    for (unsigned end = 0; end < 2; end++) {
        assert_memory_equal(parsed.addr[end].bytes + 16 - size, plain.addresses + end * size, size);
        assert_int_equal(parsed.port[end], load_be16(plain.ports + end * sizeof(uint16_t)));
    }
    assert_int_equal(parsed.proto, plain.proto);
    assert_int_equal(parsed.vlan, plain.vlan);
    assert_int_equal(parsed.ip_bytes, plain.ip_bytes);
    assert_int_equal(parsed.tcp_flags, plain.tcp_flags);
    return true;
}

static void parsers_agree_on_damaged_frames(void **state)
{
    unsigned seed = 1, taken = 0;

    (void)state;
    for (unsigned round = 0; round < 100000; round++) {
        uint8_t data[FRAME_HEADERS_MAX];
        struct packet packet = frame_build(data, plans[round % COUNT_OF(plans)]);

        for (int changes = rand_r(&seed) % 4; changes; changes--)
            data[(unsigned)rand_r(&seed) % packet.captured_bytes] = (uint8_t)rand_r(&seed);
        if (rand_r(&seed) % 3 == 0)
            packet.captured_bytes = (unsigned)rand_r(&seed) % packet.captured_bytes;

        /* On the heap, where the sanitizer sees a read past the end. */
        uint8_t *exact =
            memcpy(memory_alloc(packet.captured_bytes, 1), data, packet.captured_bytes);

        packet.data = exact;
        taken += assert_parsers_agree(&packet);
        free(exact);
    }
    assert_in_range(taken, 30000, 70000);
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
    struct key_hasher hasher;
    struct bucket bucket = {.tags = {3, 0x8001, 3, 0xffff, 5, 7, 9, 3}};

    (void)state;
    key_hasher_init(&hasher);

    /* RFC 3720's check value for 32 zero bytes. */
    uint64_t crc = UINT32_MAX;

    for (unsigned i = 0; i < 4; i++)
        crc = crc32c_portable(crc, 0);
    assert_int_equal(crc ^ UINT32_MAX, 0x8a9136aa);

    for (uint64_t i = 0; i <= UINT16_MAX; i++) {
        const struct key key = {{i, ~i}};
        const struct key_tail tail = {.addr[1].words[1] = i, .outer[0].words[0] = i << 40};

        assert_int_equal(key_hash(&hasher, hasher.hardware, &key, NULL),
                         key_hash(&hasher, false, &key, NULL));
        assert_int_equal(key_hash(&hasher, hasher.hardware, &key, &tail),
                         key_hash(&hasher, false, &key, &tail));
        assert_int_equal(bucket_match(&bucket, (uint16_t)i),
                         bucket_match_portable(&bucket, (uint16_t)i));
    }
}

static void keys_that_collide_under_any_crc_seed_do_not_here(void **state)
{
    const struct key a = {{1, 0}}, b = {{0, crc32c_portable(0, 1)}};
    struct key_hasher hasher;

    (void)state;
    key_hasher_init(&hasher);
    assert_int_equal(crc32c_portable(crc32c_portable(99, a.words[0]), a.words[1]),
                     crc32c_portable(crc32c_portable(99, b.words[0]), b.words[1]));
    assert_int_not_equal(key_hash(&hasher, false, &a, NULL), key_hash(&hasher, false, &b, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_a_tagged_ipv6_answer),
        cmocka_unit_test(names_each_rejection),
        cmocka_unit_test(parsers_agree_on_damaged_frames),
        cmocka_unit_test(a_tunnel_follows_its_ends_through_the_key),
        cmocka_unit_test(portable_code_matches_the_processor),
        cmocka_unit_test(keys_that_collide_under_any_crc_seed_do_not_here),
    };

    parser_init(&parser, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
